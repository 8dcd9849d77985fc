import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import yaml

import coverslip
from coverslip.pipeline.project import Project
from coverslip.pipeline.stages import STAGES
from coverslip.pipeline.stages.plan import plan

CHECKOUT = Path(__file__).parents[2]
BAG_STUDY = {
    "method": "slide-label",
    "cohort": {
        "table": "data/table.csv",
        "patient": "patient",
        "site": "site",
        "features": "data/bags",
    },
    "outcome": {"column": "status", "classes": ["neg", "pos"]},
    "split": {"folds": 2, "test_fraction": 0.3},
    "model": {"epochs": 12, "members": 2, "hidden": 8, "learning_rate": 0.02},
}


def write_bag(path, features, size0=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["features"] = np.asarray(features, "f4")
        if size0:
            file["coords"] = size0 * np.column_stack(np.divmod(np.arange(len(features)), 4))
            file["coords"].attrs["patch_size_level0"] = size0
    return path


def write_bags(folder, patients=60, seed=0, signal=4.0, blind_site=None, prefix="PAT", bags="bags"):
    """A table and a bag for each patient. Two tiles of a positive patient stand out."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(patients):
        patient, site, positive = f"{prefix}{number:05d}", "ABC"[number % 3], number % 2
        features = rng.normal(size=(rng.integers(10, 20), 12))
        features[:2, :3] += signal * positive * (site != blind_site)
        write_bag(folder / bags / f"{patient}.h5", features, 256)
        rows.append((patient, site, ["neg", "pos"][positive], round(rng.normal(60, 9))))
    table = pd.DataFrame(rows, columns=["patient", "site", "status", "age"])
    table.to_csv(folder / "table.csv", index=False)
    return table


def write_study(root, study=BAG_STUDY, name="s", **changes):
    """Write a study, merging each change into its section."""
    study = dict(study)
    for key, value in changes.items():
        study[key] = study.get(key, {}) | value if isinstance(value, dict) else value
    (root / "pipelines").mkdir(parents=True, exist_ok=True)
    study = {key: value for key, value in study.items() if value is not None}
    (root / "pipelines" / f"{name}.yaml").write_text(yaml.safe_dump(study))
    (root / "params.yaml").write_text(f"studies: [{name}]\n")
    return Project(root)


def run_stages(project, until="gate", name="s"):
    """The stages, in this process and without DVC."""
    plan(project)
    for stage in STAGES[: STAGES.index(until) + 1]:
        run_stage(project, stage, name)


def run_stage(project, stage, name="s"):
    import_module(f"coverslip.pipeline.stages.{stage}").run(project, project.study(name))


def environment(**more):
    return os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | more


def shell(root, *command, status=0, **env):
    done = subprocess.run(
        list(map(str, command)), cwd=root, env=environment(**env), capture_output=True, text=True
    )
    output = done.stdout + done.stderr
    assert done.returncode == status, output
    assert "Traceback" not in output, output
    return output


def workflow_commands():
    """What the promotion workflow runs: the pull, the gate and the comment."""
    path = CHECKOUT / ".github/workflows/promote.yml"
    return [
        s["run"] for s in yaml.safe_load(path.read_text())["jobs"]["gate"]["steps"] if "run" in s
    ]


def commit(root, message="work"):
    if not (root / ".git").exists():
        shell(root, "git", "init", "--initial-branch=main")
        (root / ".gitignore").write_text("/data\n/work\n/results\n/.coverslip\n/ml*\n")
    shell(root, "git", "config", "user.name", "tester")
    shell(root, "git", "config", "user.email", "tester@localhost")
    shell(root, "git", "add", "-A")
    shell(root, "git", "commit", "--allow-empty", "-m", message)
    return shell(root, "git", "rev-parse", "HEAD").strip()


def cli(root, *arguments, status=0):
    """The `coverslip` command, in this process. Returns what it printed."""
    import contextlib
    import io
    import logging
    from unittest import mock

    from coverslip.cli.main import main

    printed, log = io.StringIO(), logging.getLogger("coverslip")
    argv = mock.patch.object(sys, "argv", ["coverslip", *map(str, arguments)])
    with contextlib.chdir(root), argv, contextlib.redirect_stdout(printed):
        try:
            main()
        except SystemExit as stop:
            code = stop.code or 0
        finally:
            log.handlers.clear()
            log.setLevel(logging.NOTSET)
    output = printed.getvalue() + (code if isinstance(code, str) else "")
    assert (1 if isinstance(code, str) else code) == status, output
    return output


def model_of(project):
    return coverslip.Model(project.work("s") / "model")


def held_out_csv(project):
    return (project.results("s") / "predictions.csv").read_text()


def copy_of(project, folder):
    return Project(shutil.copytree(project.root, folder / "project"))
