"""The `plan` stage: a fingerprint of all that each stage of each study depends on, beside files.

It runs on every `dvc repro`, so it imports nothing heavy. Other stages rerun only when their
fingerprint or their input files change.
"""

import uuid
from pathlib import Path
from typing import Any

from coverslip.core.errors import CoverslipError
from coverslip.core.files import link, read_json, write_json
from coverslip.core.git import head
from coverslip.core.hashing import digest, file_digest
from coverslip.core.progress import log
from coverslip.core.settings import flattened, read_yaml
from coverslip.mlops.tracking.location import Location
from coverslip.pipeline.fingerprints.code import code_digest, dotted_name, source_digest
from coverslip.pipeline.fingerprints.inventory import (
    backdrop_sizes,
    cohort_digest,
    content_of,
    list_folder,
    named_weights,
)
from coverslip.pipeline.fingerprints.trainer import keep_pulled_parts
from coverslip.pipeline.project import Project
from coverslip.pipeline.reuse import references
from coverslip.pipeline.stages import STAGES
from coverslip.pipeline.study import Study
from coverslip.pipeline.versioning import raw_data
from coverslip.pipeline.versioning.upgrade import guard_against_earlier_commits, upgrade


def _stage_code(project: Project, study: Study) -> dict[str, str]:
    """Hash the code that each stage runs. Reading it takes a second, so the hashes are kept."""
    method = dotted_name(type(study.method))
    path = project.store("code") / f"{digest([method, source_digest([study.method])])}.json"
    if not path.exists():
        write_json(
            path, {name: code_digest([f"{__package__}.{name}.run", method]) for name in STAGES}
        )
    return read_json(path)


def fingerprint_path(project: Project, study: str, stage: str) -> Path:
    """Return the path of a stage's fingerprint."""
    return project.root / ".coverslip" / "plan" / study / f"{stage}.json"


def _is_registered(location: Location, study: str, model_hash: str) -> bool:
    """Look a model up; False if the store cannot be asked. A local one needs no MLflow."""
    if not location.configured:
        return location.holds_locally(study, model_hash)
    from coverslip.mlops.tracking.registry import open_registry

    try:
        with open_registry(location, study) as registry:
            return registry.find(model_hash) is not None
    except CoverslipError:
        return False


def _registration_token(project: Project, study: str) -> str:
    """Return a token that stays the same only while the store holds what `register` put there."""
    path = project.work(study) / "registration.json"
    champion = project.registry(study) / "champion.yaml"
    if path.exists():
        receipt = read_json(path)
        wanted = {
            receipt["model_hash"],
            read_yaml(champion).get("champion") if champion.exists() else None,
        }
        if all(_is_registered(project.location, study, model) for model in wanted if model):
            return str(receipt["token"])
    return uuid.uuid4().hex


def _inputs(project: Project, study: Study) -> dict[str, Any]:
    """List what each stage reads, beside code and earlier outputs; None if it does nothing."""
    cohort, resolved = study.cohort, study.resolved()
    models = named_weights(project, flattened(resolved["model"]).values())
    fitting = [resolved[key] for key in ("method", "outcome", "model", "seed")] + models
    fitting.append(references(project, study))
    tile_inputs = [resolved.get("tiling"), cohort.mpp, cohort.allow_failed_slides]
    tile_inputs.append(content_of(project, cohort.tissue))
    folder = project.local_weights(study)
    weights = [list_folder(project, "weights", folder)["entries"]] if folder else []
    preset = study.config.encoder.preset().to_json()  # it is data, so no hash of code covers it
    encoding = [*tile_inputs, resolved.get("encoder"), preset, weights]
    patches = [study.model_settings.subset(keys) for keys in study.setup.patch_sets.values()]
    policy = [project.policy_file(study.name), project.registry(study.name) / "champion.yaml"]
    policy.append(project.signed(study.name))
    return {
        "check": cohort_digest(project, study),
        "tile": [tile_inputs, patches] if cohort.slides or cohort.tiles else None,
        "embed": encoding if cohort.slides and "bags" in study.reads else None,
        "tune": [fitting, resolved["tune"]] if study.config.tune.searches else None,
        "train": [
            fitting,
            cohort.simulated,
            cohort.patient_from_slide,
            cohort.patient,
            cohort.slide,
            [each.patient for each in cohort.join],
            weights,
        ],
        "evaluate": [],
        "explain": [cohort.tile_size, cohort.mpp, backdrop_sizes(project, study)],
        "report": [study.config.intended_use, resolved["tune"]],
        "register": [bool(head(project.root))],
        "gate": [file_digest(path) if path.exists() else None for path in policy],
    }


def _refill_store(project: Project, study: str) -> None:
    """Keep what `dvc pull` brought: DVC deletes a stage's outputs before it reruns."""
    store = project.store("slides")
    have = {path.name for path in store.glob("*")}
    for pattern in ("tiles/*.npz", "tiles/*.safetensors", "features/*.h5", "cohort/annotations/*"):
        for path in project.work(study).glob(pattern):
            if path.name not in have and path.exists():
                link(path, store / path.name)


def plan(project: Project) -> None:
    """Record the raw data, and write every study's fingerprints."""
    # In the run that upgrades a project, DVC still holds data/ under its old rules.
    if not upgrade(project.root, project.store("")):
        raw_data.receive(project.home)
        raw_data.record(project.root, project.home)
    guard_against_earlier_commits(project.root)
    (project.root / ".coverslip" / "plan").mkdir(parents=True, exist_ok=True)
    if not project.studies:
        log.info("No study is listed. Write pipelines/<name>.yaml, and add it to params.yaml.")
    for study in map(project.study, project.studies):
        _refill_store(project, study.name)
        keep_pulled_parts(project, study.name)
        code = _stage_code(project, study)
        for stage, inputs in _inputs(project, study).items():
            fingerprint = {}
            if inputs is not None:
                fingerprint = {"inputs": digest(inputs), "code": code[stage]}
            if stage == "register":
                fingerprint["token"] = _registration_token(project, study.name)
            write_json(fingerprint_path(project, study.name, stage), fingerprint)
