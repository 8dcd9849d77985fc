"""`train`: fit each fold, and the final model."""

from coverslip.cohort.plausibility import unconfirmed
from coverslip.contract.dataset import Dataset
from coverslip.core.errors import CoverslipError, bulleted
from coverslip.core.files import read_json, write_json
from coverslip.core.progress import log
from coverslip.mlops.cluster.executor import each_fold, live_nodes, ray_map, resources_per_task
from coverslip.mlops.cluster.session import on_cluster, ray_session
from coverslip.pipeline.data.file_checks import bag_doubts
from coverslip.pipeline.data.loading import load_data
from coverslip.pipeline.fingerprints.trainer import trainer_of
from coverslip.pipeline.project import Project
from coverslip.pipeline.reuse import reused_parts
from coverslip.pipeline.study import Study
from coverslip.training.crossval import train_model


def _require_distinct_bags(study: Study, data: Dataset) -> None:
    """What `check` does for bags made earlier. Those of slides exist only now."""
    doubts = bag_doubts(data.slides, list(data.slide_by_slide().bag_means()))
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
    reused, trainer, folds = (
        reused_parts(project, study),
        trainer_of(project, study),
        cohort.split.folds,
    )
    if on_cluster():  # the workers fill the store of parts, from which the model is put together
        with ray_session() as ray:
            execute = ray_map(
                ray, resources_per_task(live_nodes(ray), len(folds), study.config.tune.gpus)
            )
            each_fold(
                execute,
                lambda n: trainer.fit(data.of(folds[n].train), settings[n]).curves,
                list(folds),
                "Training",
            )
    about = {
        "reads": sorted(study.reads),
        "id_columns": {
            "patient": study.cohort.patient,
            "slide": study.cohort.slide,
            "joined": [each.patient for each in study.cohort.join if each.patient],
        },
        "reused": {
            part: f"{each.model.name} ({each.model.hash[:12]})" for part, each in reused.items()
        },
        "simulated": study.cohort.simulated
        or any(each.model.manifest.get("simulated") for each in reused.values()),
        "patient_from_slide": study.cohort.patient_from_slide,
    }
    weights = project.local_weights(study)
    curves = train_model(
        trainer,
        data,
        cohort.split,
        settings,
        work / "model",
        about,
        project.path(weights) if weights else None,
        [each.model for each in reused.values() if each.teacher],
    )
    write_json(work / "curves.json", curves)
    log.info("%s: the final model and %d folds are trained.", study.name, len(folds) - 1)
