import numpy as np
import pandas as pd
import pytest

from coverslip.methods.key_features.codebook import TileAssignments
from coverslip.methods.key_features.impact import Impacts, endpoints, impact
from coverslip.tasks.survival.outcome import SurvivalOutcome
from support import studies


def test_impact_is_the_papers_ratio_and_a_rare_feature_is_shrunk():
    mix, positive = np.repeat([[0.6, 0.399, 0.001], [0.2, 0.8, 0]], 50, axis=0), np.arange(100) < 50
    assert impact(mix, positive, np.ones(100), 0) == pytest.approx([0.75, 0.399 / 1.199, 1])
    common, _, rare = impact(mix, positive, np.ones(100), 5)
    assert common > 0.72
    assert rare < 0.52


def test_a_patient_censored_before_the_horizon_is_no_negative():
    units = pd.DataFrame({"time_days": [100, 200, 900, 3000], "event": [True, False, True, False]})
    found = endpoints(units, SurvivalOutcome(**studies.SURVIVAL, horizons_years=(1, 5)))
    assert [(case.tolist(), (weight > 0).tolist()) for case, weight in found.values()] == [
        ([True, False, False, False], [True, False, True, True]),
        ([True, False, True, False], [True, False, True, True]),
    ]


def test_the_filter_keeps_only_tiles_on_which_both_magnifications_agree():
    nodes = np.array([[0], [1], [0], [1], [0]])
    feature, coords = np.array([0, 0, 1, 1, 2]), np.zeros((5, 2))
    tiles = TileAssignments(feature, np.zeros(5), nodes, np.zeros(1), np.zeros(3), coords)
    impacts = Impacts(np.array([0.8, 0.3, 0.5]), np.array([0.6, 0.4]))
    assert impacts.row(tiles, True, False).tolist() == [1, 1, 0]
    assert impacts.row(tiles, False, True).tolist() == [0.4, 0.4, 0.2]
