"""Validating a frozen model on another cohort."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from coverslip.cohort.cohort import Cohort
from coverslip.cohort.labels import classes_compatible
from coverslip.cohort.settings import CohortSettings, SplitSettings
from coverslip.cohort.splits import TEST, Fold, Split, draw_split
from coverslip.contract.coding import unusable
from coverslip.contract.dataset import Dataset
from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.output_folder import OutputFolder
from coverslip.core.progress import log
from coverslip.core.settings import Settings, read_yaml
from coverslip.evaluation.baselines import baseline_predictions
from coverslip.evaluation.held_out import held_out
from coverslip.evaluation.metrics_files import write_results
from coverslip.evaluation.recipe import describe_recipe
from coverslip.evaluation.report_sections import report_sections
from coverslip.evaluation.summary import summarise
from coverslip.features.recipe import Recipe
from coverslip.features.store import each_slide
from coverslip.inference.scorer import Scorer
from coverslip.mlops.tracking.test_set_log import record_scoring
from coverslip.pipeline.data import slide_outputs
from coverslip.pipeline.data.backdrops import over_slides
from coverslip.pipeline.data.patch_extraction import patch_extractor
from coverslip.pipeline.data.tile_folders import pack_tiles, tile_paths
from coverslip.pipeline.data.validation import validate_cohort
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study, parse_study
from coverslip.reports.sections import write_sections
from coverslip.reports.study import draw_figures, write_report
from coverslip.slides.settings import AnnotationSettings, StainMethod
from coverslip.tasks.estimates import fewest_events
from coverslip.tasks.multilabel.outcome import MultiLabelOutcome
from coverslip.training.membership import pseudonyms
from coverslip.training.saved_model import SavedModel

# A cohort that gives a key does not inherit these from the model's outcome.
_NOT_INHERITED = {
    "classes": ["merge", "cutoff"],
    "time": ["censored_time", "dates"],
    "unit": ["start"],
    "start": ["unit"],
}


class CohortFile(Settings):
    """Another cohort. Its outcome may be in another column and spelling, in the model's order."""

    cohort: CohortSettings
    outcome: dict[str, Any] | None = None
    annotations: AnnotationSettings | None = None
    stain: StainMethod | None = Field(None, description="normalise, though the model did not")


def _with_stain(model: SavedModel, stain: StainMethod, path: Path) -> SavedModel:
    if "bags" in model.reads or (tiling := model.require_pixels().tiling).stain:
        raise CoverslipError(f"{path}: stain is for a pixel model that does not normalise.")
    recipe = Recipe(tiling=tiling.model_copy(update={"stain": stain}))
    return SavedModel(model.folder, model.name, recipe)


def _study(model: SavedModel, given: Mapping[str, Any], path: Path) -> Study:
    file, covariates = CohortFile.parse(given, path), model.predictor().covariates
    omics, clinical = list(covariates.genes), covariates.clinical
    values = {
        "method": model.method.name,
        "cohort": given["cohort"]
        | {"clinical": [*dict.fromkeys([*clinical, *file.cohort.clinical])]},
        "outcome": model.outcome.model_dump(
            exclude={key for given in file.outcome or () for key in _NOT_INHERITED.get(given, ())}
        )
        | (file.outcome or {}),
        "model": model.settings().to_json(),
        **({"annotations": given["annotations"]} if file.annotations else {}),
        **({"omics": {"columns": omics}} if omics else {}),
    }
    shared = {}
    if model.recipe:
        shared["tiling"] = model.recipe.tiling.to_json() | {
            "stain": model.recipe.tiling.stain or "none"
        }
    return parse_study(path.stem, values, shared, path, trains=False)


def _with_model_classes(model: SavedModel, study: Study, cohort: Cohort) -> Cohort:
    theirs, ours = (getattr(outcome, "classes", ()) for outcome in (study.outcome, model.outcome))
    if study.outcome.required != model.outcome.required:
        raise CoverslipError(f"outcome must be of the model's kind. {model.outcome.summary}")
    if not classes_compatible(theirs, ours):
        raise CoverslipError(
            f"outcome.classes must match the model's, in order: {format_list(ours)}."
        )
    if isinstance(model.outcome, MultiLabelOutcome):
        return model.outcome.matched(cohort)
    if "label" not in cohort.units:
        return cohort
    labels = cohort.units["label"].map(dict(zip(theirs, ours, strict=True)))
    return replace(cohort, units=cohort.units.assign(label=labels))


def _prepare(
    project: Project, study: Study, model: SavedModel, cohort: Cohort, out: Path
) -> tuple[Cohort, Dataset]:
    if study.cohort.tiles:
        patches = out / ".store" / "pixels.npy"
        recipe = pack_tiles(tile_paths(project, study, cohort.units), patches, study.cohort.mpp)
        units = cohort.units.assign(patch=range(len(cohort.units)))
        return cohort, Dataset(units, [], model.outcome, recipe, patches)
    scorer = Scorer(model, store := project.store("slides"))
    jobs = slide_outputs.jobs_of(project, study, cohort.slides)
    jobs = each_slide(scorer.prepare, jobs, "Preparing")
    if "pixels" in study.reads:
        shapes = slide_outputs.annotations_of(cohort.slides, store)
        jobs = each_slide(patch_extractor(study, store, shapes), jobs, "Extracting patches")
    slide_outputs.require_allowed(study, jobs)
    return slide_outputs.dataset_of(
        replace(study, outcome=model.outcome), cohort, jobs, model.recipe, store
    )


def evaluate(
    project: Project, name: str, model: SavedModel, cohort_file: Path, out: Path
) -> dict[str, Any]:
    """Score another cohort, and write a report, metrics and predictions into `out`."""
    if any(out.resolve() == project.results(other) for other in project.studies):
        raise CoverslipError(f"{out} holds a study's own results. Choose another folder.")
    given = read_yaml(cohort_file)
    if stain := CohortFile.parse(given, cohort_file).stain:
        model = _with_stain(model, stain, cohort_file)
    study = _study(model, given, cohort_file)
    cohort = _with_model_classes(
        model, study, validate_cohort(project, study, split=False).require()
    )
    if seen := model.trained_on(cohort):
        raise CoverslipError(
            f"{model.name} was trained on {len(seen)} of these patients, by id or by file content:"
            f" {format_list(sorted(seen))}. Remove them; if two hospitals only share ids, prefix"
            f" one's."
        )
    place = study.cohort.table or study.cohort.tiles or study.cohort.slides
    folder = OutputFolder(out)
    source = f"evaluate {model.hash} {project.path(str(place)).resolve()}"
    folder.require_free({source: ["report.html", "metrics.json", "predictions.csv"]})
    folder.prepare()
    cohort, data = _prepare(project, study, model, cohort, out)
    for reason, count in Counter(cohort.left_out.values()).items():
        log.info("Left out, %s: %d", reason, count)
    if data.omics is not None:
        model.predictor().covariates.require_scale(data.omics.loc[data.units["patient"]])
    table, notes = held_out(model, data), []
    patients = sorted(set(cohort.units["patient"]))
    if in_test_set := len(model.test_set & set(pseudonyms(patients))):
        record_scoring(project.scorings(name), model, "external")
        notes.append(f"{in_test_set} of these patients are in the study's own test set.")
    notes.append(
        f"{table['unfamiliar'].sum()} of {len(table)} {model.unit}s are out of distribution."
        " They count here, though `predict` would decline such slides."
    )
    coding = model.predictor().covariates.coding
    lacking = Counter(why for each in data.clinical() for why in unusable(each, coding).values())
    notes += [f"For {count} patients {why}." for why, count in lacking.items()]
    try:
        folds = draw_split(data.units, SplitSettings(test_fraction=0))
        enough = fewest_events(model.task, table) >= 5
        baselines = baseline_predictions(model, data, folds) if enough else {}
        notes.append("Baselines are cross-validated within this cohort, which favours them.")
    except CoverslipError:
        baselines = {}
    summary = summarise(model, table, baselines) | {"evaluated_on": "external"}
    with folder.writing(source) as scratch:
        write_results(scratch, model, table, summary)
        sections = report_sections(model, over_slides(project, study, data), table)
        write_sections(scratch / "explanations", sections)
        write_report(
            scratch / "report.html",
            f"External validation: {model.name} on {study.name}",
            model.method.summary,
            summary,
            replace(
                cohort.with_notes(*notes),
                split=Split({TEST: Fold(patients, [])}, "The model saw none of them."),
            ),
            describe_recipe(model),
            model.manifest.simulated or study.cohort.simulated,
            draw_figures(summary, {}),
        )
    return summary
