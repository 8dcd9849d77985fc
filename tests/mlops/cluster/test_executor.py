import json
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest

import coverslip
from coverslip.core.errors import CoverslipError
from coverslip.mlops.cluster.executor import resources_per_task
from support import projects, studies
from support.cluster import wait_for

BIG, SMALL, CARDS = {"CPU": 32}, {"CPU": 8}, {"CPU": 16, "GPU": 2}


@pytest.mark.parametrize(
    ("nodes", "tasks", "gpus", "cpu", "gpu"),
    [
        ([SMALL], 1, None, 8, 0),
        ([BIG, SMALL, {}], 4, None, 4, 0),
        ([BIG, CARDS], 1, None, 8, 1),
        ([CARDS, CARDS], 6, None, 4, 0.5),
        ([CARDS], 100, None, 2, 0.25),
        ([CARDS], 2, 0, 8, 0),
    ],
)
def test_a_tasks_resources_fit_every_node_and_use_gpus_where_there_are_any(
    nodes, tasks, gpus, cpu, gpu
):
    assert resources_per_task(nodes, tasks, gpus) == {"cpu": cpu, "gpu": gpu}


def test_resources_that_no_node_has_are_refused():
    with pytest.raises(CoverslipError, match=r"tune\.gpus"):
        resources_per_task([SMALL], 1, 0.5)


def stages(*names):
    return "sh", "-c", " && ".join(f"coverslip stage {name} s" for name in names)


@pytest.mark.long
def test_a_cluster_gives_one_machines_results_though_workers_are_killed(
    cluster, tmp_path, tiny_weights
):
    root = tmp_path / "cluster"
    studies.write_table(root, studies.write_patchworks(root, 30))
    project = projects.write_study(
        root,
        cohort={"features": None, "slides": "data/slides"},
        tiling={"mpp": 2, "tile_px": 32},
        encoder={"name": str(tiny_weights), "input_px": 32},
        split={"test_fraction": 0},
        model={"learning_rate": 0.005, "epochs": 30, "patience": 30},
        tune={"trials": 2},
    )
    projects.commit(root)
    projects.run_stages(project, "check")
    alone = coverslip.Project(shutil.copytree(root, tmp_path / "alone"))
    running = cluster.start(root, *stages("tile", "embed", "tune", "train"))
    for sign, title in (("slides/*.h5", "ray::_task"), ("searches/*", "ray::ImplicitFunc.train")):
        wait_for(lambda s=sign: list(project.store("").glob(s)) or running.poll() is not None)
        wait_for(lambda t=title: cluster.busy_worker(t) or running.poll(), 60).kill()
    assert running.wait() == 0, running.output()
    searches = json.loads((project.work("s") / "tuning.json").read_text())["folds"]
    assert [[t["loss"] is not None for t in found["trials"]] for found in searches.values()] == [
        [True] * 2
    ] * 3
    for stage in ("tile", "embed"):
        projects.run_stage(alone, stage)
    for path in project.work("s").glob("features/*.h5"):
        ours, theirs = (
            h5py.File(p)["features"][:] for p in (path, alone.work("s") / "features" / path.name)
        )
        assert np.array_equal(ours, theirs)
    shutil.copy(project.work("s") / "tuned.json", alone.work("s"))
    for each, stage in (
        (alone, "train"),
        (alone, "evaluate"),
        *((project, s) for s in ("evaluate", "explain", "report", "register")),
    ):
        projects.run_stage(each, stage)
    ours, theirs = (
        pd.read_csv(each.results("s") / "predictions.csv")["score"] for each in (project, alone)
    )
    assert ours.tolist() == pytest.approx(theirs.tolist(), abs=1e-4)
    assert "learning-search-network-dropout" in (project.results("s") / "report.html").read_text()

    slides = [*sorted(root.glob("data/slides/*"))[:3], tmp_path / "broken.svs"]
    slides[-1].write_bytes(b"cut short")
    said = cluster.run(
        root, "coverslip", "predict", "s", *slides, "--out", "../far", "--version", 1, status=1
    )
    near = coverslip.predict(coverslip.load_model("s", 1, root), slides, tmp_path / "near")
    assert "1 of 4 slides failed" in said
    assert pd.read_csv(tmp_path / "far/predictions.csv")["score"].tolist() == pytest.approx(
        near["score"].tolist(), nan_ok=True
    )
