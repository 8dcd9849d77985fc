import json
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
import yaml

from coverslip.mlops.promotion.champion_file import ChampionFile
from coverslip.mlops.tracking.audit import Audit
from coverslip.mlops.tracking.registry import Registry
from coverslip.pipeline.project import Project
from coverslip.pipeline.promotion import gating
from coverslip.pipeline.registry import open_study_registry
from support.projects import (
    cli,
    commit,
    environment,
    run_stages,
    shell,
    workflow_commands,
    write_bags,
    write_study,
)


def state(project):
    """The versions in git's history, and the one that the alias names."""
    history = ChampionFile.read(project.registry("s") / "champion.yaml").history
    with open_study_registry(project, "s") as models:
        return [event.version for event in history], models.registry.live().number


def predict(project, status=0):
    return cli(project.root, "predict", "s", "data/bags/PAT00001.h5", "--out", "out", status=status)


@pytest.mark.parametrize(("owner", "step"), [(Audit, "claim"), (Registry, "set_live")])
def test_a_kill_midway_is_refused_and_then_mended(project, monkeypatch, owner, step):
    with monkeypatch.context() as dying, pytest.raises(MemoryError):
        dying.setattr(owner, step, lambda *_: (_ for _ in ()).throw(MemoryError))
        cli(project.root, "promote", "s")
    assert "Git names s/3 as champion, and MLflow's alias names s/1" in predict(project, status=1)
    assert "--sync" in cli(project.root, "serve", "s", "--slides", ".", status=1)
    cli(project.root, "promote", "s", "--sync")
    assert state(project) == ([1, 3], 3)
    assert "s/3" in predict(project)


def test_two_promotions_at_once_take_turns(project):
    commands = [["coverslip", "promote", "s", "--version", number] for number in "23"]
    racers = [
        subprocess.Popen(c, cwd=project.root, env=environment(), stdout=subprocess.PIPE, text=True)
        for c in commands
    ]
    outputs = dict(zip((2, 3), (racer.communicate()[0] for racer in racers), strict=True))
    history, live = state(project)
    assert sorted(history) == [1, 2, 3] and live == history[-1]
    assert f"differs from s/{history[1]}" in outputs[live]


def test_of_two_clones_promoting_at_once_one_wins_and_a_stale_one_undoes_nothing(
    project, tmp_path, monkeypatch
):
    state(project)  # the store is the project's own before the clone shares it
    other = Project(shutil.copytree(project.root, tmp_path / "other"))
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.location.uri)
    with open_study_registry(other, "s") as models:

        def overtaken(*pair):
            cli(project.root, "promote", "s", "--version", 2)
            return gating.judge(models, *pair)

        with pytest.raises(Exception, match="Another promotion went first"):
            models.champions.promote(models.candidate(3), overtaken, "", propose=False)
    assert (state(project), state(other)) == (([1, 2], 2), ([1], 2))
    assert "does not have that commit" in cli(other.root, "promote", "s", "--sync", status=1)
    cli(other.root, "promote", "s", "--sync", "--force")
    assert state(other) == ([1], 1)


def test_sync_is_no_way_round_the_gate(project):
    cli(project.root, "promote", "s", "--propose")
    (project.registry("s") / "policy.yaml").write_text("min_patients: 999")
    assert "refused" in cli(project.root, "promote", "s", "--sync", "--force", status=1)
    assert state(project) == ([1, 3], 1)


def test_a_champion_without_its_history_is_refused(project):
    path = project.registry("s") / "champion.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"champion": "0" * 32}))
    assert "--propose" in predict(project, status=1)


def workflow(project, tmp_path, base, merged=False, status=0):
    """Run the workflow's own commands. Returns the comment that it would post."""
    tools = tmp_path / "tools"
    tools.mkdir(exist_ok=True)
    (tools / "gh").write_text(
        '#!/bin/sh\n[ "$1 $2 $3 $4" = "pr comment 7 --body-file" ] && cat "$5"\n'
    )
    (tools / "gh").chmod(0o755)
    _, gate, post = workflow_commands()  # tests/pipeline/test_dvc.py runs the first
    shell(
        project.root,
        "sh",
        "-c",
        gate,
        status=status,
        BASE=base,
        APPLY="--apply" if merged else "--no-apply",
        MLFLOW_TRACKING_URI="",
    )
    comment = shell(
        project.root, "sh", "-c", post, NUMBER="7", PATH=f"{tools}:{environment()['PATH']}"
    )
    (project.root / "verdict.md").unlink()
    assert "PAT0" not in comment
    return comment


def test_a_pull_request_is_gated_and_its_merge_moves_the_alias(project, tmp_path):
    base = commit(project.root)
    cli(project.root, "promote", "s", "--propose")
    merge = commit(project.root)
    assert "s/3 passes the gate" in workflow(project, tmp_path, base)
    assert state(project) == ([1, 3], 1)
    workflow(project, tmp_path, base, merged=True)
    assert state(project) == ([1, 3], 3)
    cli(project.root, "rollback", "s", "--propose")
    assert "s/1 is restored" in cli(project.root, "review", "--base", merge, "--apply")
    assert state(project) == ([1, 3, 1], 1)


def test_a_pull_request_cannot_loosen_its_own_policy_or_rewrite_history(project, tmp_path):
    policy, champion = (project.registry("s") / name for name in ("policy.yaml", "champion.yaml"))
    policy.write_text("min_patients: 999")
    base = commit(project.root)
    policy.write_text("margin: 0.2")
    cli(project.root, "promote", "s", "--propose")
    assert "s/3 is refused: sample size" in workflow(project, tmp_path, base, status=1)
    cli(project.root, "review", "--base", base, "--apply", status=1)
    assert state(project) == ([1, 3], 1)
    champion.write_text(champion.read_text().replace("by: tester", "by: nobody"))
    assert "rewrites its history" in cli(project.root, "review", "--base", base, status=1)


def test_a_proposal_that_its_merge_refused_is_withdrawn_by_a_revert(project, monkeypatch):
    state(project)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.location.uri + "?timeout=20")  # as a team's
    cli(project.root, "promote", "s", "--propose")
    assert "only proposed" in predict(project, status=1)
    assert "only proposed" in cli(project.root, "promote", "s", "--sync", status=1)
    merged = commit(project.root)
    shell(project.root, "git", "checkout", "HEAD~", "--", "registry/s/champion.yaml")
    assert "withdrawn" in cli(project.root, "review", "--base", merged, "--apply")
    assert "s/1" in predict(project)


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
    assert "s/1" in predict(project)
