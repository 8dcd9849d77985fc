import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from coverslip.mlops.tracking.audit import Audit
from coverslip.mlops.tracking.registry import Registry
from coverslip.pipeline.project import Project
from coverslip.pipeline.promotion import gating
from coverslip.pipeline.registry import open_study_registry
from support.projects import cli, environment, run_stages, write_bags, write_study
from support.registry import champion_state, predict_with_champion


@pytest.mark.parametrize(("owner", "step"), [(Audit, "claim"), (Registry, "set_live")])
def test_a_kill_midway_is_refused_and_then_repaired_by_sync(project, monkeypatch, owner, step):
    with monkeypatch.context() as dying, pytest.raises(MemoryError):
        dying.setattr(owner, step, lambda *_: (_ for _ in ()).throw(MemoryError))
        cli(project.root, "promote", "s")
    assert "Git names s/3 as champion, and MLflow's alias names s/1" in predict_with_champion(
        project, status=1
    )
    assert "--sync" in cli(project.root, "serve", "s", "--slides", ".", status=1)
    cli(project.root, "promote", "s", "--sync")
    assert champion_state(project) == ([1, 3], 3)
    assert "s/3" in predict_with_champion(project)


@pytest.mark.long
def test_two_promotions_at_once_take_turns(project):
    commands = [["coverslip", "promote", "s", "--version", number] for number in "23"]
    racers = [
        subprocess.Popen(c, cwd=project.root, env=environment(), stdout=subprocess.PIPE, text=True)
        for c in commands
    ]
    outputs = dict(zip((2, 3), (racer.communicate()[0] for racer in racers), strict=True))
    history, live = champion_state(project)
    assert sorted(history) == [1, 2, 3] and live == history[-1]
    assert f"differs from s/{history[1]}" in outputs[live]


def test_of_two_clones_promoting_at_once_one_wins_and_a_stale_one_undoes_nothing(
    project, tmp_path, monkeypatch
):
    champion_state(project)  # the store is the project's own before the clone shares it
    other = Project(shutil.copytree(project.root, tmp_path / "other"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.location.uri)
    with open_study_registry(other, "s") as models:

        def overtaken(*pair):
            cli(project.root, "promote", "s", "--version", 2)
            return gating.judge(models, *pair)

        with pytest.raises(Exception, match="Another promotion went first"):
            models.champions.promote(models.candidate(3), overtaken, "Better", propose=False)
    assert (champion_state(project), champion_state(other)) == (([1, 2], 2), ([1], 2))
    assert "does not have that commit" in cli(other.root, "promote", "s", "--sync", status=1)
    cli(other.root, "promote", "s", "--sync", "--force")
    assert champion_state(other) == ([1], 1)


def test_sync_is_no_way_round_the_gate(project):
    cli(project.root, "promote", "s", "--propose")
    (project.registry("s") / "policy.yaml").write_text("min_patients: 999")
    assert "refused" in cli(project.root, "promote", "s", "--sync", "--force", status=1)
    assert champion_state(project) == ([1, 3], 1)


@pytest.mark.long
def test_a_lost_store_gets_back_a_champion_of_other_features(project):
    write_bags(project.root / "data", 180, signal=-4, bags="new")
    (project.root / "mlflow.db").rename(project.root / "lost.db")
    with tempfile.TemporaryDirectory() as elsewhere:
        moved = shutil.move(project.store("versions"), elsewhere)
        absent = Project(shutil.copytree(project.root, Path(elsewhere, "clone")))
        shutil.move(moved, project.store("versions"))
        run_stages(absent)
        assert "champion is not in this store" in (absent.results("s") / "gate.md").read_text()
        assert not json.loads(cli(absent.root, "gate", "s", "--format", "json", status=1))["passed"]
    run_stages(write_study(project.root, cohort={"features": "data/new"}))
    assert "--force restores" in cli(project.root, "promote", "s", "--sync", status=1)
    cli(project.root, "promote", "s", "--sync", "--force")
    assert "s/1" in predict_with_champion(project)
