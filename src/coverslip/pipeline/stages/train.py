"""`train`: fit each fold, and the final model."""

from coverslip.core.files import read_json, write_json
from coverslip.methods.crossval import train_model
from coverslip.pipeline.fitting import fitter_of
from coverslip.pipeline.outputs import load_data
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study


def run(project: Project, study: Study) -> None:
    """Write the model and its learning curves."""
    (cohort, data), work = load_data(project, study), project.work(study.name)
    tuned = read_json(work / "tuned.json")
    settings = {
        name: study.model.parse(tuned[name], "tuned.json") if tuned else study.model
        for name in cohort.split.folds
    }
    about = {
        "simulated": study.cohort.simulated,
        "patient_from_slide": study.cohort.patient_from_slide,
    }
    weights = project.local_weights(study)
    curves = train_model(
        fitter_of(project, study),
        data,
        cohort.split,
        settings,
        work / "model",
        about,
        project.path(weights) if weights else None,
    )
    write_json(work / "curves.json", curves)
