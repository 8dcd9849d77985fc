"""`train`: fit each fold, and the final model."""

from coverslip.core.files import read_json, write_json
from coverslip.methods.crossval import train_model
from coverslip.pipeline.fitting import fitter_of
from coverslip.pipeline.outputs import load_data
from coverslip.pipeline.project import Project
from coverslip.pipeline.reuse import loans
from coverslip.pipeline.study import Study


def run(project: Project, study: Study) -> None:
    """Write the model and its learning curves."""
    (cohort, data), work = load_data(project, study), project.work(study.name)
    tuned = read_json(work / "tuned.json")
    settings = {
        name: study.model.parse(tuned[name], "tuned.json") if tuned else study.model
        for name in cohort.split.folds
    }
    lent = loans(project, study)
    about = {
        "reads": sorted(study.reads),
        "id_columns": {"patient": study.cohort.patient, "slide": study.cohort.slide},
        "reused": {
            part: f"{loan.model.name} ({loan.model.hash[:12]})" for part, loan in lent.items()
        },
        "simulated": study.cohort.simulated
        or any(loan.model.manifest.get("simulated") for loan in lent.values()),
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
        [loan.model for loan in lent.values() if loan.teacher],
    )
    write_json(work / "curves.json", curves)
