"""Logging a finished study to MLflow, and registering its model.

Stages write plain files, and this replays them. So a store that is down or deleted costs no
training, and every study is logged under the same names.
"""

import json
import math
import re
import shutil
import tempfile
import time
import unicodedata
import warnings
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

from mlflow.entities import Dataset, DatasetInput, LoggedModelOutput, Metric, Param

from coverslip.cohort.splits import TEST
from coverslip.core.environment import environment
from coverslip.core.files import read_json
from coverslip.core.hashing import digest, file_digest
from coverslip.core.settings import flattened
from coverslip.mlops.tracking.location import HASH_TAG
from coverslip.mlops.tracking.registry import Registry, Version
from coverslip.reports.pages import headline, interval

_LONGEST_KEY = 240
_EVIDENCE_TAG = "evidence_hash"
_EVALUATED = ("evaluation.json", "held_out.parquet", "predictions.csv", "report.html")
# What scoring imports. Coverslip's own code travels inside the model.
_SCORING_REQUIREMENTS = [
    "cachetools",
    "filelock",
    "fsspec",
    "h5py",
    "huggingface_hub",
    "jinja2",
    "mlflow",
    "nncf",
    "numpy",
    "opencv-python-headless",
    "openslide-bin",
    "openslide-python",
    "openvino",
    "openvino-telemetry",
    "pandas",
    "pillow",
    "pyarrow",
    "pydantic",
    "pyyaml",
    "safetensors",
    "scikit-learn",
    "scipy",
    "shapely",
    "simplejpeg",
    "tifffile",
    "timm",
    "torch",
    "torchvision",
    "tqdm",
    "transformers",
    "xxhash",
]


def _metrics(summary: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    estimates = {"primary": summary["primary"], **summary["metrics"]}
    estimates["primary_all_held_out"] = summary["all_held_out"]
    if within := summary.get("within_hospitals"):
        estimates["primary_within_hospitals"] = within
    estimates |= {f"baseline_{name}": value for name, value in summary["baselines"].items()}
    for name, estimate in estimates.items():
        for key, suffix in (("value", ""), ("low", "_low"), ("high", "_high")):
            if estimate[key] is not None:
                yield name + suffix, estimate[key]
    yield "patients", summary["patients"]


def _key(name: str) -> str:
    """Escape a name for MLflow. A class or a column may hold any symbol, as `HER2+` does."""

    def spell_out(sign: re.Match[str]) -> str:
        return "_" + unicodedata.name(sign[0], f"u{ord(sign[0]):x}").lower().replace(" ", "_")

    key = re.sub(r"[^\w .-]", spell_out, name)
    return key if len(key) <= _LONGEST_KEY else f"{key[: _LONGEST_KEY - 9]}-{digest(name)[:8]}"


def _readable(params: Mapping[str, Any]) -> dict[str, str]:
    """Round and shorten parameters for the UI. The lineage keeps every digit."""
    return {
        _key(name): f"{value:.4g}" if isinstance(value, float) else str(value)[:6000]
        for name, value in params.items()
    }


def _log(
    client: Any,
    run_id: str,
    params: Mapping[str, Any],
    values: Mapping[str, float],
    curves: Mapping[str, list[dict[str, float]]],
    model_id: str | None = None,
) -> None:
    stamp = int(1000 * time.time())
    metrics = [Metric(_key(k), value, stamp, 0, model_id=model_id) for k, value in values.items()]
    for part, curve in curves.items():
        prefix = f"{_key(part)}/" if len(curves) > 1 else ""
        metrics += [
            Metric(prefix + _key(name), value, stamp, int(row["epoch"]))
            for row in curve
            for name, value in row.items()
            if name != "epoch"
        ]
    client.log_batch(run_id, metrics, [Param(*pair) for pair in _readable(params).items()])


def _log_trials(client: Any, experiment: str, parent: str, tuning: Mapping[str, Any]) -> None:
    for fold, search in tuning["folds"].items():
        for number, trial in enumerate(search["trials"], start=1):
            tags = {"mlflow.parentRunId": parent, "fold": fold, "part": trial["part"]}
            name = f"{'final' if fold == TEST else f'fold {fold}'} trial {number}"
            run_id = client.create_run(experiment, trial["start_ms"], tags, name).info.run_id
            best = {} if trial["loss"] is None else {"best_val_loss": trial["loss"]}
            _log(client, run_id, flattened(trial["settings"], "model."), best, {"": trial["curve"]})
            client.set_terminated(run_id, "FINISHED" if best else "FAILED", trial["end_ms"])


def _log_dataset(client: Any, run_id: str, lineage: Mapping[str, Any]) -> None:
    cohort = lineage["study"]["cohort"]
    source = json.dumps({"uri": cohort["table"] or cohort["tiles"] or cohort["slides"]})
    name = f"{lineage['flow']['patients']} patients"
    dataset = Dataset(name, lineage["data"]["dataset"][:12], "local", source)
    client.log_inputs(run_id, [DatasetInput(dataset)])


def _upload_model(registry: Registry, model_id: str, run_id: str, model: Path) -> None:
    import mlflow.pyfunc
    from mlflow.models import Model

    from coverslip.mlops.pyfunc import signature

    versions = {name: metadata.version(name).partition("+")[0] for name in _SCORING_REQUIREMENTS}
    # MLflow warns that there is no input example; one would have to be a slide.
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings(action="ignore"):
        code, saved = Path(scratch, "coverslip"), Path(scratch, "saved")
        shutil.copytree(
            Path(__file__).parents[2], code, ignore=shutil.ignore_patterns("__pycache__")
        )
        mlflow.pyfunc.save_model(
            str(saved),
            loader_module="coverslip.mlops.pyfunc",
            data_path=str(model),
            code_paths=[str(code)],
            mlflow_model=Model(run_id=run_id, model_id=model_id),
            signature=signature(),
            pip_requirements=[f"{name}=={version}" for name, version in versions.items()],
        )
        registry.model_files(model_id).log_artifacts(str(saved))


def evidence_hash(package: Path) -> str:
    """Hash a model's evaluation and report."""
    return digest([file_digest(package / "evidence" / name) for name in _EVALUATED])


def _result(summary: Mapping[str, Any]) -> tuple[str, str]:
    """Write a version's `result` tag, and its description."""
    name = summary["titles"][summary["primary"]["name"]]
    return f"{name} {interval(summary['primary'], 'undefined')}", headline(summary)


def _replace_evaluation(registry: Registry, version: Version, package: Path) -> None:
    """Put a new evaluation of a registered model in place of the old one, which is kept aside."""
    evidence, files = package / "evidence", registry.run_files(version.run_id)
    summary = read_json(evidence / "evaluation.json")
    earlier = registry.record(version, "evaluation.json")
    with tempfile.TemporaryDirectory() as scratch:
        kept = Path(scratch, "superseded", digest(earlier)[:12])
        for name in _EVALUATED if earlier and earlier != summary else ():
            kept.mkdir(parents=True, exist_ok=True)
            (kept / name).write_bytes(registry.artifact(version, name) or b"")
        files.log_artifacts(scratch)
    for name in _EVALUATED:
        files.log_artifact(str(evidence / name))
    files.log_artifacts(str(evidence / "figures"), "figures")
    if earlier != summary:
        # MLflow cannot delete a metric, so one that is now undefined becomes NaN.
        stale = {name: math.nan for name, _ in _metrics(earlier)} if earlier else {}
        metrics = stale | dict(_metrics(summary))
        _log(registry.client, version.run_id, {}, metrics, {}, version.model_id)
    result, description = _result(summary)
    registry.client.update_model_version(registry.study, str(version.number), description)
    registry.tag(version, "result", result)
    registry.tag(version, _EVIDENCE_TAG, evidence_hash(package))


def _repair(registry: Registry, version: Version, package: Path) -> None:
    """Put back files that the store has lost, and take a newer evaluation or a better lineage."""
    evidence = package / "evidence"
    stored, current = registry.record(version, "lineage.json"), read_json(evidence / "lineage.json")
    if not stored:
        registry.run_files(version.run_id).log_artifacts(str(evidence))
        _upload_model(registry, version.model_id, version.run_id, package / "model")
        return
    if not stored["git"]["commit"] or (stored["git"]["dirty"] and not current["git"]["dirty"]):
        stored["git"] = current["git"]
        if commit := stored["git"]["commit"]:
            registry.client.set_tag(version.run_id, "mlflow.source.git.commit", commit)
    if version.tags.get(_EVIDENCE_TAG) != evidence_hash(package):
        _replace_evaluation(registry, version, package)
    stored["study"]["intended_use"] = current["study"]["intended_use"]
    stored |= {key: current[key] for key in ("checks", "flow", "recipe", "settings", "summary")}
    registry.keep(version, "lineage.json", json.dumps(stored, indent=1))


def publish(registry: Registry, package: Path) -> Version:
    """Register `package/model` with the files in `package/evidence`, unless it is registered."""
    client, evidence = registry.client, package / "evidence"
    summary, lineage = read_json(evidence / "evaluation.json"), read_json(evidence / "lineage.json")
    if known := registry.find(summary["model_hash"]):
        _repair(registry, known, package)
        return known
    experiment = registry.experiment(registry.study)
    for unfinished in client.search_runs(
        [experiment], f"tags.{HASH_TAG} = '{summary['model_hash']}' and status != 'FINISHED'"
    ):
        children = f"tags.mlflow.parentRunId = '{unfinished.info.run_id}'"
        for run in [*client.search_runs([experiment], children), unfinished]:
            client.delete_run(run.info.run_id)
    study = lineage["study"]
    tags = {HASH_TAG: summary["model_hash"], "simulated": str(study["cohort"]["simulated"]).lower()}
    run_tags = tags | flattened({"data": lineage["data"], "split": lineage["split"]["hash"]})
    run_tags |= flattened({"mlflow.source.git.commit": lineage["git"]["commit"]})
    run_tags |= {"mlflow.user": lineage["by"], "mlflow.source.name": "dvc repro"}
    run_id = client.create_run(experiment, tags=run_tags).info.run_id
    _log_dataset(client, run_id, lineage)
    params = flattened(study | {"model": lineage["settings"]})
    params |= {
        "primary_metric": summary["primary"]["name"],
        "evaluated_on": summary["evaluated_on"],
    }
    logged = client.create_logged_model(experiment, registry.study, run_id, tags)
    client.log_model_params(logged.model_id, _readable(params))
    curves = read_json(evidence / "curves.json")[TEST]
    _log(client, run_id, params, dict(_metrics(summary)), curves, logged.model_id)
    _log_trials(client, experiment, run_id, read_json(evidence / "tuning.json"))
    registry.run_files(run_id).log_artifacts(str(evidence))
    _upload_model(registry, logged.model_id, run_id, package / "model")
    client.finalize_logged_model(logged.model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, 0)])
    if not client.search_registered_models(f"name = '{registry.study}'"):
        client.create_registered_model(registry.study, description=lineage["summary"])
    result, description = _result(summary)
    # A database registry looks the logged model up in the default store, not in the client's.
    with environment({"MLFLOW_TRACKING_URI": registry.location.uri}):
        created = client.create_model_version(
            registry.study,
            f"models:/{logged.model_id}",
            run_id,
            tags | {"result": result, _EVIDENCE_TAG: evidence_hash(package)},
            description=description,
            model_id=logged.model_id,
        )
    client.update_run(run_id, name=f"{registry.study} version {created.version}")
    client.set_terminated(run_id)
    return registry.resolve(created.version)
