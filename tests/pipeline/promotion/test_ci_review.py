from support.projects import cli, commit, environment, shell, workflow_commands
from support.registry import champion_state, predict_with_champion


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
    assert champion_state(project) == ([1, 3], 1)
    workflow(project, tmp_path, base, merged=True)
    assert champion_state(project) == ([1, 3], 3)
    cli(project.root, "rollback", "s", "--propose")
    assert "s/1 is restored" in cli(project.root, "review", "--base", merge, "--apply")
    assert champion_state(project) == ([1, 3, 1], 1)


def test_a_pull_request_cannot_loosen_its_own_policy_or_rewrite_history(project, tmp_path):
    policy, champion = (project.registry("s") / name for name in ("policy.yaml", "champion.yaml"))
    policy.write_text("min_patients: 999")
    base = commit(project.root)
    policy.write_text("margin: 0.2")
    cli(project.root, "promote", "s", "--propose")
    assert "s/3 is refused: sample size" in workflow(project, tmp_path, base, status=1)
    cli(project.root, "review", "--base", base, "--apply", status=1)
    assert champion_state(project) == ([1, 3], 1)
    champion.write_text(champion.read_text().replace("by: tester", "by: nobody"))
    assert "rewrites its history" in cli(project.root, "review", "--base", base, status=1)


def test_a_proposal_that_its_merge_refused_is_withdrawn_by_a_revert(project, monkeypatch):
    champion_state(project)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.location.uri + "?timeout=20")  # as a team's
    cli(project.root, "promote", "s", "--propose")
    assert "only proposed" in predict_with_champion(project, status=1)
    assert "only proposed" in cli(project.root, "promote", "s", "--sync", status=1)
    merged = commit(project.root)
    shell(project.root, "git", "checkout", "HEAD~", "--", "registry/s/champion.yaml")
    assert "withdrawn" in cli(project.root, "review", "--base", merged, "--apply")
    assert "s/1" in predict_with_champion(project)
