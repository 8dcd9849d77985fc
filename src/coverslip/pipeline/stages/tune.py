"""`tune`: search settings for each fit, on that fit's training patients alone."""

import tempfile
from pathlib import Path

from coverslip.core.files import write_json
from coverslip.core.progress import log
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study


def run(project: Project, study: Study) -> None:
    """Write each fold's best settings and its trials."""
    budget, folds = study.file.tune, {}
    if budget.trials:
        from coverslip.mlops.ray_session import ray_session
        from coverslip.mlops.tuning import search
        from coverslip.pipeline.fitting import fitter_of
        from coverslip.pipeline.outputs import load_data

        (cohort, data), fitter = load_data(project, study), fitter_of(project, study)
        project.store("").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=project.store("")) as scratch, ray_session():
            for number, (name, fold) in enumerate(cohort.split.folds.items(), start=1):
                log.info("%s: search %d of %d", study.name, number, len(cohort.split.folds))
                folds[name] = search(
                    fitter,
                    data.of(fold.train),
                    study.model,
                    budget.trials,
                    budget.parallel,
                    Path(scratch),
                )
    work = project.work(study.name)
    write_json(work / "tuning.json", {"folds": folds})
    # Apart from the trials, whose times differ on every run and would make `train` run again.
    write_json(work / "tuned.json", {name: found["settings"] for name, found in folds.items()})
