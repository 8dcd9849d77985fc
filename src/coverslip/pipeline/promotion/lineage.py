"""Where a model came from: enough to train it again. It holds no patient id."""

import platform
from dataclasses import asdict
from importlib import metadata
from typing import Any

from coverslip import __version__
from coverslip.core.files import read_json
from coverslip.core.git import git, head, now, user_name
from coverslip.core.hashing import digest, file_digest
from coverslip.evaluation.recipe import describe_recipe
from coverslip.pipeline.data.loading import load_data
from coverslip.pipeline.fingerprints.code import method_code
from coverslip.pipeline.project import Project
from coverslip.pipeline.study import Study
from coverslip.pipeline.versioning.raw_data import mirror_hash
from coverslip.reports.study import patient_flow
from coverslip.training.saved_model import SavedModel

FORMAT = 1
_LIBRARIES = ("numpy", "openvino", "scikit-learn", "timm", "torch")


def lineage_of(project: Project, study: Study) -> dict[str, Any]:
    """The lineage of the model in `work/`."""
    (cohort, data), work = load_data(project, study), project.work(study.name)
    model, flow = SavedModel(work / "model"), patient_flow(cohort)
    table = project.path(study.cohort.table or ".")
    inputs = ("params.yaml", f"pipelines/{study.name}.yaml", "data.dvc")
    return {
        "format": FORMAT,
        "model_hash": read_json(work / "evaluation.json")["model_hash"],
        "by": user_name(project.root),
        "at": now(),
        "summary": study.summary,
        "git": {
            "commit": head(project.root),
            "dirty": bool(git(project.root, "status", "--porcelain", "--", *inputs)),
        },
        "code": {
            "version": __version__,
            "hash": method_code(study.method, "fit"),
            "python": platform.python_version(),
            **{name: metadata.version(name) for name in _LIBRARIES},
        },
        "data": {
            "dataset": model.manifest.data,
            "table": file_digest(table) if table.is_file() else None,
            "files": digest(sorted({own for _, own in data.contents()})),
            "dvc": mirror_hash(project.root),
        },
        "split": {"hash": digest(asdict(cohort.split)), "description": cohort.split.description},
        "study": study.resolved(),
        "settings": model.used_settings(),
        "recipe": describe_recipe(model),
        "checks": read_json(work / "checks.json"),
        "flow": {key: flow[key] for key in ("listed", "patients", "outcomes", "notes")}
        | {"left_out": {reason: len(patients) for reason, patients in flow["left_out"].items()}},
    }
