import pytest

from coverslip.core.errors import CoverslipError
from coverslip.pipeline.study import parse_study
from support.projects import BAG_STUDY

NUMBER = {"column": "age", "continuous": "true"}
SCREEN = {"referral": {"sensitivity": "0.95"}}


def study(outcome, **changes):
    return parse_study("s", BAG_STUDY | {"outcome": outcome, "model": {}} | changes, {}, "s.yaml")


@pytest.mark.parametrize(
    ("given", "primary"),
    [
        (NUMBER, "correlation"),
        ({"column": "age", "continuous": "false", "cutoff": "60"}, "auc"),
        ({"column": "ER status*", "classes": ["neg", "pos"]}, "auc"),
        ({"column": "*_mut"}, "mean_auc"),
        ({"column": ["ER", "PR"], "classes": ["neg", "pos"]}, "mean_auc"),
    ],
)
def test_each_kind_is_told_by_its_keys_and_again_once_stored(given, primary):
    found = study(given)
    assert found.outcome.task().primary == primary
    assert found.method.outcome_type.parse(found.outcome.to_json(), "model") == found.outcome


@pytest.mark.parametrize(
    ("given", "changes", "said"),
    [
        (NUMBER | {"cutoff": "60"}, {}, "both continuous"),
        (NUMBER | {"column": "*_rnaseq"}, {}, "a study for each column"),
        (NUMBER, {"model": SCREEN}, "a number has no calls"),
        ({"column": "age", "cutoff": [40, 60]}, {"model": SCREEN}, "two classes"),
        (NUMBER, {"method": "receptor-status"}, "only slide-label"),
        ({"column": "*_mut"}, {"method": "key-features"}, "only slide-label"),
    ],
)
def test_what_cannot_be_done_is_refused_with_the_fix(given, changes, said):
    with pytest.raises(CoverslipError, match=said):
        study(given, **changes)
