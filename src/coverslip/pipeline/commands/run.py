"""Running a study's stages from Python."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from coverslip.core.errors import CoverslipError
from coverslip.pipeline.commands.results import Results, load_results
from coverslip.pipeline.project import Project


def run(study: str, project: Path | str = ".") -> Results:
    """Bring a study up to date, from its check to its gate, as `dvc repro gate@STUDY` does.

    It prints DVC's progress, and promotes nothing.

    Args:
        study: One of the `studies` in `params.yaml`.
        project: Any folder of the project.

    Raises:
        CoverslipError: A stage failed. A model that the gate refuses is no error.

    Example:
        >>> run("er").verdict.passed  # doctest: +SKIP
        True
    """
    found = Project.find(project)
    if found.study(study).name not in found.studies:
        raise CoverslipError(f"To run it, add {study} to `studies` in params.yaml.")
    # A notebook's kernel may have been started without its environment's commands on the PATH.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    lines = []
    with subprocess.Popen(
        [sys.executable, "-m", "dvc", "repro", f"gate@{study}"],
        cwd=found.root,
        env=os.environ | {"PATH": path, "PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="backslashreplace",
    ) as dvc:
        for line in dvc.stdout or ():  # a notebook shows only what goes through `sys.stdout`
            sys.stdout.write(line)
            lines.append(line)
    if dvc.returncode:
        last_stage = "".join(lines).rpartition("Running stage ")[2]
        raise CoverslipError(f"{study} stopped: {last_stage[-4000:].strip()}")
    return load_results(study, found.root)
