"""Checking what a project runs on, with a fix for each fault."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from coverslip.core.errors import CoverslipError, format_list
from coverslip.mlops.cluster.probe import probe_nodes
from coverslip.mlops.cluster.session import on_cluster
from coverslip.mlops.tracking.registry import open_registry
from coverslip.pipeline.project import Project

_LEAST_FREE_GB = 2
_REMOTE_WAIT_S = 60
# DVC reads its own configuration, and knows every kind of remote.
_TRY_REMOTE = """
import sys
from dvc.repo import Repo
repo = Repo()
if name := repo.config["core"].get("remote"):
    print(name, flush=True)
    try:
        remote = repo.cloud.get_remote(name)
        path = remote.fs.join(remote.path, ".coverslip-doctor")
        remote.fs.makedirs(remote.path, exist_ok=True)
        remote.fs.fs.pipe_file(path, b"")
        remote.fs.remove(path)
    except Exception as error:
        sys.exit(str(error) or type(error).__name__)
"""


@dataclass(frozen=True)
class Diagnosis:
    """The result of one check. It is a fault if there is a `fix`."""

    subject: str
    found: str
    fix: str = ""


def _tools(project: Project) -> Iterator[Diagnosis]:
    absent = [name for name in ("git", "dvc", "coverslip") if not shutil.which(name)]
    if absent:
        fix = "Install git, and activate Coverslip's environment."
        yield Diagnosis("Commands", f"{format_list(absent)} not on the PATH", fix)
    else:
        yield Diagnosis("Commands", "git, dvc and coverslip are on the PATH")
    free = shutil.disk_usage(project.root).free / 1e9
    fix = "Free some space; `dvc gc -w` drops old outputs." if free < _LEAST_FREE_GB else ""
    yield Diagnosis("Disk", f"{free:.1f} GB free", fix)


def _gpu(project: Project) -> Iterator[Diagnosis]:
    import torch

    if torch.cuda.is_available():
        yield Diagnosis(
            "GPU", format_list(map(torch.cuda.get_device_name, range(torch.cuda.device_count())))
        )
    elif Path("/dev/nvidia0").exists() and os.environ.get("CUDA_VISIBLE_DEVICES") != "":
        fix = "Install a PyTorch whose CUDA version `nvidia-smi` allows, or update the driver."
        yield Diagnosis("GPU", f"there is one, and PyTorch {torch.__version__} cannot use it", fix)
    else:
        yield Diagnosis("GPU", "none here; networks run on the CPU")


def _cluster(project: Project) -> Iterator[Diagnosis]:
    if not on_cluster():
        yield Diagnosis("Cluster", "RAY_ADDRESS is not set; everything runs on this machine")
        return
    cohorts = [project.study(name).cohort for name in project.studies]
    folders = [given for own in cohorts for given in (own.slides, *own.feature_folders) if given]
    paths = list(map(project.path, folders))
    project.store("").mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=project.store("")) as token:
        ours, nodes = probe_nodes([path for path in paths if path.exists()], Path(token.name))
    cpus, gpus = (sum(node.get(kind, 0) for node in nodes.values()) for kind in ("CPU", "GPU"))
    found = f"{len(nodes)} nodes, {cpus:g} CPUs, {gpus:g} GPUs"
    yield Diagnosis("Cluster", found, "" if cpus else "Start a worker with `ray start --address`.")
    for name, node in nodes.items():
        if "error" in node:
            yield Diagnosis(
                f"Node {name}", node["error"], "Start Ray there from Coverslip's environment."
            )
            continue
        other = [
            f"{key} is {v}, not {ours[key]}"
            for key, v in node["versions"].items()
            if v != ours[key]
        ]
        fix = "Install the same versions there, and restart its Ray." if other else ""
        yield Diagnosis(f"Versions on {name}", "; ".join(other) or "as here", fix)
        unseen = node["unseen"] if node["shares"] else [*node["unseen"], str(project.root)]
        if unseen:
            fix = "Mount that at the same path on every node, writable for the project."
            yield Diagnosis(f"Storage on {name}", f"cannot use {format_list(unseen)}", fix)
        else:
            yield Diagnosis(f"Storage on {name}", "shared")


def _server(project: Project) -> Iterator[Diagnosis]:
    with open_registry(project.location, "doctor") as registry:
        registry.versions()
    yield Diagnosis("MLflow", f"{project.location} answers")


def _remote(project: Project) -> Iterator[Diagnosis]:
    fix = "Check it with `dvc remote list`: its URL, credentials, and plugin (such as dvc-s3)."
    try:
        done = subprocess.run(
            [sys.executable, "-c", _TRY_REMOTE],
            cwd=project.root,
            capture_output=True,
            text=True,
            timeout=_REMOTE_WAIT_S,
        )
    except subprocess.TimeoutExpired:
        yield Diagnosis("DVC remote", f"no answer in {_REMOTE_WAIT_S} s", fix)
        return
    if done.returncode:
        yield Diagnosis("DVC remote", done.stderr.strip().splitlines()[-1], fix)
    else:
        name = done.stdout.strip()
        yield Diagnosis(
            "DVC remote",
            f"'{name}' can be written" if name else "none; outputs stay on this machine",
        )


_CHECKS: dict[str, Callable[[Project], Iterator[Diagnosis]]] = {
    "Commands": _tools,
    "GPU": _gpu,
    "Cluster": _cluster,
    "MLflow": _server,
    "DVC remote": _remote,
}


def diagnose(project: Project) -> Iterator[Diagnosis]:
    """Run every check. One that cannot run is a fault, and does not stop the others."""
    for subject, check in _CHECKS.items():
        try:
            yield from check(project)
        except CoverslipError as error:
            yield Diagnosis(subject, "cannot be used", str(error))
