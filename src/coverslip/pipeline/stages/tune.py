"""`tune`: nested cross-validation, with a search on each fold's training patients alone."""

from typing import Any

from coverslip.core.files import write_json
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study


def _searches(project: Project, study: Study) -> dict[str, Any]:
    from coverslip.core.threads import serial_map
    from coverslip.mlops.cluster.executor import each_fold, live_nodes, ray_map, resources_per_task
    from coverslip.mlops.cluster.session import on_cluster, ray_session
    from coverslip.mlops.cluster.tuning import search
    from coverslip.pipeline.data.loading import load_data
    from coverslip.pipeline.fingerprints.trainer import trainer_of

    (cohort, data), trainer = load_data(project, study), trainer_of(project, study)
    folds = cohort.split.folds
    budget = study.config.tune
    settings = study.model_settings
    store = project.store("searches")
    with ray_session() as ray:
        # On a cluster the folds search side by side, each from a task that only hands out trials.
        execute = ray_map(ray, {"cpu": 0, "gpu": 0}) if on_cluster() else serial_map
        resources = resources_per_task(
            live_nodes(ray), budget.parallel * (len(folds) if on_cluster() else 1), budget.gpus
        )

        def work(name: str) -> dict[str, Any]:
            return search(trainer, data.of(folds[name].train), settings, budget, resources, store)

        return each_fold(execute, work, list(folds), "Searching")


def run(project: Project, study: Study) -> None:
    """Write each fold's best settings and its trials."""
    folds = _searches(project, study) if study.config.tune.searches else {}
    work = project.work(study.name)
    write_json(work / "tuning.json", {"folds": folds})
    # Apart from the trials, whose times differ on every run and would make `train` run again.
    write_json(work / "tuned.json", {name: found["settings"] for name, found in folds.items()})
