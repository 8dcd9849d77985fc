"""`train`: fit each fold, and the final model."""

from coverslip.cohort.plausibility import unconfirmed
from coverslip.core.errors import CoverslipError, bulleted
from coverslip.core.files import read_json, write_json
from coverslip.core.progress import log
from coverslip.methods.crossval import train_model
from coverslip.methods.dataset import Dataset
from coverslip.mlops.cluster import each_fold, live_nodes, share_of, spread
from coverslip.mlops.ray_session import on_cluster, ray_session
from coverslip.pipeline.fitting import fitter_of
from coverslip.pipeline.inspection import bag_doubts
from coverslip.pipeline.outputs import load_data
from coverslip.pipeline.project import Project
from coverslip.pipeline.reuse import loans
from coverslip.pipeline.study import Study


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
        name: study.model.parse(tuned[name], "tuned.json") if tuned else study.model
        for name in cohort.split.folds
    }
    lent, fitter, folds = loans(project, study), fitter_of(project, study), cohort.split.folds
    if on_cluster():  # the workers fill the store of parts, from which the model is put together
        with ray_session() as ray:
            execute = spread(ray, share_of(live_nodes(ray), len(folds), study.file.tune.gpus))
            each_fold(
                execute,
                lambda n: fitter.fit(data.of(folds[n].train), settings[n]).curves,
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
            part: f"{loan.model.name} ({loan.model.hash[:12]})" for part, loan in lent.items()
        },
        "simulated": study.cohort.simulated
        or any(loan.model.manifest.get("simulated") for loan in lent.values()),
        "patient_from_slide": study.cohort.patient_from_slide,
    }
    weights = project.local_weights(study)
    curves = train_model(
        fitter,
        data,
        cohort.split,
        settings,
        work / "model",
        about,
        project.path(weights) if weights else None,
        [loan.model for loan in lent.values() if loan.teacher],
    )
    write_json(work / "curves.json", curves)
    log.info("%s: the final model and %d folds are trained.", study.name, len(folds) - 1)
