import pytest

from support.projects import cli
from support.registry import gate_statuses


@pytest.mark.parametrize(
    ("policy", "check", "status"),
    [
        ("min_patients: 500", "sample size", "fail"),
        ("min_events: 90", "sample size", "fail"),
        ("floors: {sensitivity: 0.999}", "Sensitivity for pos floor", "fail"),
        ("floors: {dice: 0.5}", "dice floor", "not computable"),
        ("beat_baselines: [clinical]", "clinical baseline", "not computable"),
        ("subgroups: [sex]", "by sex", "not computable"),
        ("min_patients: 100", "non-inferiority", "not computable"),
        ("reviewers: [someone else]", "review", "fail"),
    ],
)
def test_each_demand_of_a_policy_can_refuse(project, policy, check, status):
    assert gate_statuses(project, policy)[check] == status


def test_a_policy_under_another_name_is_read_or_refused(project):
    usual = project.registry("s") / "policy.yaml"
    usual.write_text("min_patients: 500")
    short = usual.rename(usual.with_name("policy.yml"))
    assert gate_statuses(project)["sample size"] == "fail"
    for name in ("s/policy.yaml.txt", "s/Policy.yaml", "policy.yaml", "s.yaml"):
        stray = short.rename(project.root / "registry" / name)
        assert f"there is registry/{name}." in cli(project.root, "gate", "s", status=1)
        stray.rename(short)
