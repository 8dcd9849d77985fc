import numpy as np
import pytest

from coverslip.methods.pdl1_tps.counting import count, scores, treatment
from coverslip.methods.pdl1_tps.outcome import ScoreOutcome
from coverslip.methods.pdl1_tps.settings import Pdl1Settings

# Four tiles, each with 40 negative, 10 positive and 5 immune cells in its first quarter.
KINDS, QUARTERS = np.tile(np.repeat([0, 1, 2], [40, 10, 5]), 4), np.repeat([0, 4, 8, 12], 55)
CALLED = {
    name: np.repeat(np.array(classes)[:, None], 4, axis=1)
    for name, classes in {
        "tumour_tiles": [1, 1, 1, 0],
        "immune_filter": [0, 0, 1, 0],
        "small_tiles": [3, 1, 2, 0],
    }.items()
}


def scored(workflow, **settings):
    chosen = Pdl1Settings(**settings)
    return scores(
        count(KINDS, QUARTERS, treatment(workflow, CALLED), chosen),
        chosen,
        ScoreOutcome(column="tps", cutoffs=(1, 15, 50)),
    )


@pytest.mark.parametrize(("workflow", "positive"), [("M1", 30), ("M2", 20), ("M3", 10)])
def test_the_workflows_count_as_the_paper_says(workflow, positive):
    row = scored(workflow)
    assert row["score"] == pytest.approx(100 * positive / (120 + positive))
    assert row["combined"] == pytest.approx(100 * 45 / (120 + positive))
    assert row["removed"] == 30 - positive
    assert row["score_low"] < row["score"] < row["score_high"]
    assert "crosses 15" in row["flag"]


def test_too_few_tumour_cells_give_no_score():
    assert np.isnan(scored("M1", min_tumour_cells=151)["score"])


def test_weights_give_an_h_score():
    assert scored("M1", min_tumour_cells=150, weights={"TC+": 3})["score"] == pytest.approx(60)
