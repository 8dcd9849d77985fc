import numpy as np
import pytest

from coverslip.contract.parts import Part
from coverslip.core.errors import CoverslipError
from coverslip.methods.shared.referral import DecisionRule
from coverslip.methods.shared.referral_settings import ReferralSettings


def decisions(probabilities, patients=2000, **settings):
    rng = np.random.default_rng(0)
    later = rng.random(patients)
    positive = rng.random(patients) < later
    part = Part({}, {"validation": [later[~positive].tolist(), later[positive].tolist()]})
    columns = DecisionRule(part, ["neg", "pos"], ReferralSettings(**settings)).columns(
        np.column_stack([1 - np.array(probabilities), probabilities])
    )
    return columns["decision"].tolist()


def test_confident_cases_are_called_and_the_rest_referred():
    assert decisions([0.02, 0.3, 0.7, 0.98]) == ["neg", "refer", "refer", "pos"]
    assert decisions([0.02, 0.7, 0.98], rule="paper") == ["refer", "refer", "pos"]


def test_too_few_validation_patients_to_vouch_for_a_call_refer_everyone():
    assert decisions([0.0, 1.0], patients=20) == ["refer", "refer"]


def test_a_sensitivity_rules_out_the_lowest_scores_and_refers_the_rest():
    # Positives' scores have the density 2p, so a tenth of them lie below √0.1 = 0.316.
    assert decisions([0.02, 0.28, 0.35, 0.98], sensitivity=0.9) == ["neg", "neg", "refer", "refer"]


@pytest.mark.parametrize("given", [{"rule": "sensitivity"}, {"rule": "paper", "sensitivity": 0.9}])
def test_a_sensitivity_goes_with_its_rule(given):
    with pytest.raises(CoverslipError, match="sensitivity"):
        ReferralSettings.parse(given, "s.yaml")
