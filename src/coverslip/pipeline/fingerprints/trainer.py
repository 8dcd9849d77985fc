"""A study's trainer, and the store of parts that keeps it from training anything twice."""

from __future__ import annotations

from typing import TYPE_CHECKING

from coverslip.core.files import link, read_json, write_json
from coverslip.core.hashing import digest
from coverslip.core.settings import flattened
from coverslip.pipeline.fingerprints.code import method_code
from coverslip.pipeline.fingerprints.inventory import named_weights
from coverslip.pipeline.reuse import reused_parts

if TYPE_CHECKING:
    from coverslip.pipeline.project import Project
    from coverslip.pipeline.study import Study
    from coverslip.training.trainer import Trainer

PART_KEYS = "part_keys"  # in curves.json: the key of each fold's each part


def trainer_of(project: Project, study: Study) -> Trainer:
    """Make a trainer whose parts are trained again when the code or the starting weights change."""
    from coverslip.training.trainer import Trainer

    weights = named_weights(project, flattened(study.model_settings.to_json()).values())
    given = {name: each.part for name, each in reused_parts(project, study).items()}
    version = digest([method_code(study.method, "fit", Trainer.fit_part), weights])
    return Trainer(study.method, study.config.seed, project.store("parts"), version, given)


def keep_pulled_parts(project: Project, study: str) -> None:
    """Put the parts of a model that `dvc pull` brought into the store."""
    work, store = project.work(study), project.store("parts")
    curves = read_json(work / "curves.json") if (work / "curves.json").exists() else {}
    for fold, keys in curves.get(PART_KEYS, {}).items():
        for part, key in keys.items():
            pulled = work / "model/weights" / f"{fold}.{part}.safetensors"
            kept = store / f"{key}.safetensors"
            if key and pulled.exists() and not kept.exists():
                write_json(kept.with_suffix(".json"), curves[fold][part])
                link(pulled, kept)
