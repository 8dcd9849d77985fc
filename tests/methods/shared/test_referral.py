import numpy as np

from coverslip.contract.parts import Part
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
