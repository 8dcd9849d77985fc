from coverslip.mlops.gate import statistical_checks
from support.projects import cli, shell
from support.registry import gate_statuses


def test_inconclusive_needs_a_sign_off_which_lapses_with_its_champion(project, monkeypatch):
    monkeypatch.setattr(statistical_checks, "compare", lambda *_: "inconclusive")
    strict = "reviewers: [Tester]"
    assert gate_statuses(project, strict)["non-inferiority"] == "inconclusive"
    shell(project.root, "git", "config", "user.name", "not a reviewer")
    cli(project.root, "sign", "s", "--reason", "looks fine", status=1)
    assert gate_statuses(project)["non-inferiority"] == "inconclusive"
    shell(project.root, "git", "config", "user.name", "tester")
    cli(project.root, "sign", "s", "--reason", "it is simpler")
    assert gate_statuses(project, status=0)["non-inferiority"] == "signed off"
    assert "it is simpler" in cli(project.root, "card", "s")
    cli(project.root, "sign", "s", "--version", 2, "--reason", "this one instead")
    cli(project.root, "promote", "s", "--version", 2)
    assert gate_statuses(project, strict)["review"] == "fail"
