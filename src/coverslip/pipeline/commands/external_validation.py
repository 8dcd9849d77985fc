"""Validating a frozen model on another cohort."""

import copy
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field

from coverslip.cohort.cohort import Cohort
from coverslip.cohort.columns import CLINICAL
from coverslip.cohort.outcomes import classes_compatible
from coverslip.cohort.settings import CohortSettings, SplitSettings
from coverslip.cohort.splits import TEST, Fold, Split, draw_split
from coverslip.contract.covariates import unusable
from coverslip.contract.dataset import Dataset
from coverslip.core.errors import CoverslipError, format_list
from coverslip.core.output_folder import OutputFolder
from coverslip.core.progress import log
from coverslip.core.settings import Settings, read_yaml
from coverslip.evaluation.baselines import baseline_predictions
from coverslip.evaluation.metrics_files import write_results
from coverslip.evaluation.report_sections import report_sections
from coverslip.evaluation.summary import summarise
from coverslip.features.recipe import Recipe
from coverslip.features.store import each_slide
from coverslip.inference.scorer import Scorer
from coverslip.mlops.tracking.test_set_log import record_scoring
from coverslip.pipeline.data import slide_outputs
from coverslip.pipeline.data.patch_extraction import PatchExtractor
from coverslip.pipeline.data.tile_folders import pack_tiles, tile_paths
from coverslip.pipeline.data.validation import validate_cohort
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study, parse_study
from coverslip.reports.sections import write_sections
from coverslip.reports.study import draw_figures, write_report
from coverslip.slides.settings import AnnotationSettings, StainMethod
from coverslip.training.membership import pseudonyms
from coverslip.training.saved_model import Model

# A cohort that gives a key does not inherit these from the model's outcome.
_GOES_WITH = {
    "classes": ["merge"],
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


def _study(model: Model, path: Path) -> Study:
    given = read_yaml(path)
    file, read = CohortFile.parse(given, path), model.predictor().columns
    if file.stain:
        if "bags" in model.reads or model.require_pixels().tiling.stain:
            raise CoverslipError(f"{path}: stain is for a pixel model that does not normalise.")
        recipe = model.require_pixels()
        model.recipe = Recipe(tiling=recipe.tiling.model_copy(update={"stain": file.stain}))
    omics = [name for name in read if not name.startswith(CLINICAL)]
    clinical = [name.removeprefix(CLINICAL) for name in read if name.startswith(CLINICAL)]
    values = {
        "method": model.method.name,
        "cohort": given["cohort"]
        | {"clinical": [*dict.fromkeys([*clinical, *file.cohort.clinical])]},
        "outcome": model.outcome.model_dump(
            exclude={key for given in file.outcome or () for key in _GOES_WITH.get(given, ())}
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


def _in_model_terms(model: Model, study: Study, cohort: Cohort) -> Cohort:
    theirs, ours = (getattr(outcome, "classes", ()) for outcome in (study.outcome, model.outcome))
    if not classes_compatible(theirs, ours):
        raise CoverslipError(
            f"outcome.classes must match the model's, in order: {format_list(ours)}."
        )
    if "label" not in cohort.units:
        return cohort
    labels = cohort.units["label"].map(dict(zip(theirs, ours, strict=True)))
    return replace(cohort, units=cohort.units.assign(label=labels))


def _prepare(
    project: Project, study: Study, model: Model, cohort: Cohort, out: Path
) -> tuple[Cohort, Dataset]:
    if study.cohort.tiles:
        patches = out / ".store" / "pixels.npy"
        recipe = pack_tiles(tile_paths(project, study, cohort.units), patches, study.cohort.mpp)
        units = cohort.units.assign(patch=range(len(cohort.units)))
        return cohort, Dataset(units, cohort.slides, model.outcome, recipe, patches)
    scorer, store = Scorer(model), project.store("slides")
    jobs = slide_outputs.jobs_of(project, study, cohort.slides)
    jobs = each_slide(lambda job: scorer.prepare(job, store), jobs, "Preparing")
    if "pixels" in study.reads:
        shapes, tiling = slide_outputs.annotations_of(cohort.slides, store), study.config.tiling
        cut = PatchExtractor(
            store, study.method, study.model_settings, study.outcome, tiling, shapes
        )
        jobs = each_slide(cut, jobs, "Cutting")
    slide_outputs.require_allowed(study, jobs)
    return slide_outputs.dataset_of(
        replace(study, outcome=model.outcome), cohort, jobs, model.recipe, store
    )


def evaluate(
    project: Project, name: str, model: Model, cohort_file: Path, out: Path
) -> dict[str, Any]:
    """Score another cohort, and write a report, metrics and predictions into `out`."""
    if any(out.resolve() == project.results(other) for other in project.studies):
        raise CoverslipError(f"{out} holds a study's own results. Choose another folder.")
    model = copy.copy(model)  # its recipe may change
    study = _study(model, cohort_file)
    cohort = _in_model_terms(model, study, validate_cohort(project, study, split=False).require())
    if seen := model.trained_on(Dataset(cohort.units, cohort.slides, model.outcome)):
        raise CoverslipError(
            f"{model.name} was trained on {len(seen)} of these patients, by id or by file content:"
            f" {format_list(sorted(seen))}. Remove them; if two hospitals only share ids, prefix"
            f" one's."
        )
    place = study.cohort.table or study.cohort.tiles or study.cohort.slides
    folder, source = (
        OutputFolder(out),
        f"evaluate {model.hash} {project.path(str(place)).resolve()}",
    )
    folder.require_free({source: ["report.html", "metrics.json", "predictions.csv"]})
    folder.prepare()
    cohort, data = _prepare(project, study, model, cohort, out)
    for reason, count in Counter(cohort.left_out.values()).items():
        log.info("Left out, %s: %d", reason, count)
    table = model.held_out(data, mark_unfamiliar=True)
    patients = sorted(set(cohort.units["patient"]))
    if sealed := len(model.sealed & set(pseudonyms(patients))):
        record_scoring(project.scorings(name), model, "external")
        cohort.notes.append(f"{sealed} of these patients are in the study's own test set.")
    cohort.notes.append(
        f"{table['unfamiliar'].sum()} of {len(table)} {model.method.unit}s are unlike the"
        " training cohort."
        " They count here, though `predict` would decline such slides."
    )
    coding, facts = model.predictor().coding, data.units.filter(like=CLINICAL).to_dict("records")
    lacking = Counter(why for each in facts for why in unusable(each, coding).values())
    cohort.notes.extend(
        f"For {n} patients {why}; it counts as average." for why, n in lacking.items()
    )
    try:
        folds = draw_split(data.units, SplitSettings(test_fraction=0))
        baselines = (
            baseline_predictions(model, data, folds) if model.task.events(table) >= 5 else {}
        )
        cohort.notes.append("Baselines are cross-validated within this cohort, which favours them.")
    except CoverslipError:
        baselines = {}
    summary = summarise(model, table, baselines) | {"evaluated_on": "external"}
    manifest = model.description() | {
        "recipe": model.recipe and model.recipe.to_json(),
        "simulated": model.manifest.get("simulated") or study.cohort.simulated,
    }
    with folder.writing(source) as scratch:
        write_results(scratch, model, table, summary)
        write_sections(scratch / "explanations", report_sections(model, data, table))
        write_report(
            scratch / "report.html",
            f"External validation: {model.name} on {study.name}",
            model.method.summary,
            summary,
            replace(cohort, split=Split({TEST: Fold(patients, [])}, "The model saw none of them.")),
            manifest,
            draw_figures(summary, {}),
        )
    return summary
