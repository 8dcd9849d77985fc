"""A project as a user drives it: `coverslip init`, then DVC, git and the command. In order."""

import ast
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import coverslip
from coverslip.pipeline.stages import STAGES
from support.projects import commit, shell, workflow_commands, write_bags, write_study
from support.slides import write_scene


def ran(root, *arguments, **env):
    output = shell(root, "dvc", *(arguments or ["repro"]), **env)
    return re.findall(r"Running stage '(\w+)@", output)


@pytest.fixture(scope="module")
def root(tmp_path_factory, tiny_weights):
    base = tmp_path_factory.mktemp("dvc")
    root = base / "a project"
    shell(base, "coverslip", "init", root)
    table = write_bags(base / "unused", 64)
    table.to_csv(root / "data/table.csv", index=False)
    for number, patient in enumerate(table["patient"]):
        write_scene(base / "nas" / f"{patient}.tiff", number, 5 * (number % 2), mpp=4.0)
    write_study(
        root,
        cohort={"features": None, "slides": str(base / "nas")},
        tiling={"mpp": 4, "tile_px": 32},
        encoder={"name": str(tiny_weights), "input_px": 32},
        model={"batch_size": 8},
    )
    (root / "registry/s").mkdir()
    (root / "registry/s/policy.yaml").write_text(
        "{min_patients: 5, min_events: 3, max_calibration_error: 0.5}"
    )
    shell(root, "dvc", "remote", "add", "-d", "team", base / "remote")
    commit(root)
    assert ran(root, PYTHONHASHSEED="1") == list(STAGES)
    commit(root)
    return root


def test_nothing_runs_twice_and_nothing_is_promoted(root):
    assert ran(root) == []
    assert not (root / "registry/s/champion.yaml").exists()
    assert not shell(root, "git", "status", "--porcelain")


def test_a_run_ends_with_each_studys_result_and_where_to_look(root):
    last = shell(root, "dvc", "repro").rpartition("\n> ")[2]
    assert last.startswith("coverslip results\ns  AUC ")
    assert "s/1 passes the gate. Next: coverslip promote s\n   results/s/report.html" in last


def test_slides_on_a_nas_are_not_copied(root):
    slide = (root.parent / "nas/PAT00000.tiff").read_bytes()
    assert not any(p.is_file() and p.read_bytes() == slide for p in root.rglob("*"))


def test_dvc_shows_metrics_plots_and_params(root):
    assert "primary.value" in shell(root, "dvc", "metrics", "show")
    assert "roc.csv" in shell(root, "dvc", "plots", "show", "--json")
    assert "model.hidden" in shell(root, "dvc", "exp", "show", "--csv")


def planned(root, **env):
    shell(root, "coverslip", "stage", "plan", **env)
    return {path.stem: path.read_text() for path in (root / ".coverslip/plan/s").iterdir()}


def change_every_function(path):
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            node.body[:0] = ast.parse("changed = True").body
    path.write_text(ast.unparse(tree))


@pytest.mark.parametrize(
    ("module", "stages"),
    [
        ("reports/plots.py", {"explain", "report"}),
        ("mlops/gate/statistical_checks.py", {"gate"}),
        ("nets/top_tiles.py", {"train", "evaluate", "explain", "gate"}),
        ("cli/slides.py", set()),
    ],
)
def test_a_change_of_code_touches_the_stages_that_run_it(root, tmp_path, module, stages):
    shutil.copytree(Path(coverslip.__file__).parent, tmp_path / "coverslip")
    change_every_function(tmp_path / "coverslip" / module)
    after, before = planned(root, PYTHONPATH=str(tmp_path)), planned(root)
    assert {stage for stage in before if before[stage] != after[stage]} == stages


def test_a_clone_trains_the_same_model_from_lineage_and_pulled_patch_sets(root):
    shell(root, "dvc", "push")
    clone, nas = root.parent / "clone", root.parent / "nas"
    shell(root.parent, "git", "clone", root, clone)
    shell(root, "coverslip", "lineage", "s/1", "--study-file", clone / "s-1.yaml")
    (clone / "s-1.yaml").replace(clone / "pipelines/s.yaml")
    nas.rename(nas.with_name("unmounted"))
    try:
        shell(
            clone, "sh", "-c", workflow_commands()[0], RUNNER_TOOL_CACHE=str(root.parent / "runner")
        )
        assert "train" in ran(clone, "repro", "--force", "evaluate@s", PYTHONHASHSEED="2")
    finally:
        nas.with_name("unmounted").rename(nas)
    assert (clone / "results/s/predictions.csv").read_bytes() == (
        root / "results/s/predictions.csv"
    ).read_bytes()


def test_an_experiment_changes_a_setting_and_reruns_from_training(root):
    assert ran(root, "exp", "run", "--temp", "-S", "pipelines/s.yaml:model.hidden=4") == list(
        STAGES[4:]
    )
    assert re.search(
        r"model\.hidden +8 +4", shell(root, "coverslip", "models", "s", "--compare", 1, 2)
    )


def test_a_new_slide_costs_one_slide_and_a_removed_one_leaves(root):
    store = root / ".coverslip/store/slides"
    before = {path.name: path.stat().st_mtime_ns for path in store.iterdir()}
    with (root / "data/table.csv").open("a") as file:
        file.write("PAT00099,A,neg,50\n")
    write_scene(root.parent / "nas/PAT00099.tiff", 99, 0, mpp=4.0)
    (root.parent / "nas/PAT00000.tiff").rename(root.parent / "PAT00000.tiff")
    assert ran(root, "repro", "embed@s") == ["check", "tile", "embed"]
    after = {path.name: path.stat().st_mtime_ns for path in store.iterdir()}
    assert len(after) == len(before) + 2
    assert before.items() <= after.items()
    slides = json.loads((root / "work/s/features/index.json").read_text())["slides"]
    assert "PAT00099" in slides and "PAT00000" not in slides
    (root.parent / "PAT00000.tiff").rename(root.parent / "nas/PAT00000.tiff")
    (root.parent / "nas/PAT00099.tiff").unlink()
    shell(root, "git", "checkout", ".")
    shell(root, "dvc", "checkout", "--force")
    shell(root, "coverslip", "stage", "plan")
    assert "PAT00099" not in (root / "data/table.csv").read_text()


def test_a_deleted_database_is_refilled_without_training(root):
    shell(root, "coverslip", "promote", "s")
    commit(root)
    (root / "mlflow.db").unlink()
    assert ran(root) == ["register", "gate"]
    assert "--sync" in shell(
        root,
        "coverslip",
        "predict",
        "s",
        root.parent / "nas/PAT00001.tiff",
        "--out",
        "out",
        status=1,
    )
    shell(root, "coverslip", "promote", "s", "--sync")


def test_a_moved_project_still_scores(root):
    moved = root.rename(root.with_name("moved é"))
    try:
        shutil.rmtree(moved / ".coverslip/downloads")
        assert "1 scored" in shell(
            moved, "coverslip", "predict", "s", root.parent / "nas/PAT00001.tiff", "--out", "out"
        )
        assert not root.exists()
    finally:
        moved.rename(root)


def test_no_git_object_names_a_patient(root):
    commit(root)
    assert "refs/exps" in shell(root, "git", "for-each-ref")
    objects = subprocess.run(
        ["git", "cat-file", "--batch-all-objects", "--batch"],
        cwd=root,
        capture_output=True,
        check=True,
    ).stdout
    assert b"Model card" in objects and b'"primary"' in objects
    assert b"PAT000" not in objects
    assert b"PAT000" in (root / "results/s/predictions.csv").read_bytes()
