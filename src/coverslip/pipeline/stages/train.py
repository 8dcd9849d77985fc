"""`train`: train the fold models and the final model."""

from coverslip.cohort.plausibility import unconfirmed
from coverslip.contract.dataset import Dataset
from coverslip.core.errors import CoverslipError, bulleted
from coverslip.core.files import read_json, write_json
from coverslip.core.progress import log
from coverslip.mlops.cluster.executor import each_fold, live_nodes, ray_map, resources_per_task
from coverslip.mlops.cluster.session import on_cluster, ray_session
from coverslip.pipeline.data.file_checks import bag_doubts
from coverslip.pipeline.data.loading import load_data
from coverslip.pipeline.fingerprints.trainer import PART_KEYS, trainer_of
from coverslip.pipeline.project import Project
from coverslip.pipeline.reuse import reused_parts
from coverslip.pipeline.study import Study
from coverslip.training.crossval import train_model
from coverslip.training.manifest import IdColumns, StudyRecord


def _require_distinct_bags(study: Study, data: Dataset) -> None:
    """Refuse near-duplicate bags, as `check` does. Bags made from slides exist only now."""
    doubts = bag_doubts(
        [s.job.file.id for s in data.slides],
        [s.patient for s in data.slides],
        list(data.slide_means()),
    )
    if problems := unconfirmed(doubts, study.cohort.confirmed):
        raise CoverslipError(bulleted(f"The cohort of {study.name} cannot run:", problems))


def run(project: Project, study: Study) -> None:
    """Write the model and its learning curves."""
    (cohort, data), work = load_data(project, study), project.work(study.name)
    if study.cohort.slides and "bags" in study.reads:
        _require_distinct_bags(study, data)
    tuned = read_json(work / "tuned.json")
    settings = {
        name: study.model_settings.parse(tuned[name], "tuned.json")
        if tuned
        else study.model_settings
        for name in cohort.split.folds
    }
    reused, trainer = reused_parts(project, study), trainer_of(project, study)
    folds = cohort.split.folds
    if on_cluster():  # the workers fill the store of parts, from which the model is put together
        with ray_session() as ray:
            resources = resources_per_task(live_nodes(ray), len(folds), study.config.tune.gpus)
            each_fold(
                ray_map(ray, resources),
                lambda n: trainer.fit(data.of(folds[n].train), settings[n]).curves,
                list(folds),
                "Training",
            )
    table = study.cohort
    joined = tuple(each.patient for each in table.join if each.patient)
    record = StudyRecord(
        reads=tuple(sorted(study.reads)),
        id_columns=IdColumns(patient=table.patient, slide=table.slide, joined=joined),
        reused={k: f"{part.model.name} ({part.model.hash[:12]})" for k, part in reused.items()},
        simulated=table.simulated or any(part.model.manifest.simulated for part in reused.values()),
        patient_from_slide=table.patient_from_slide,
    )
    weights = project.local_weights(study)
    curves = train_model(
        trainer,
        data,
        cohort.split,
        settings,
        work / "model",
        record,
        project.path(weights) if weights else None,
        [each.model for each in reused.values() if each.shapes_scores],
    )
    keys = {n: trainer.keys(data.of(folds[n].train), settings[n]) for n in folds}
    write_json(work / "curves.json", {**curves, PART_KEYS: keys})
    log.info("%s: the final model and %d folds are trained.", study.name, len(folds) - 1)
