import numpy as np

from coverslip.methods.multimodal_survival.cells import composition, per_tile
from coverslip.methods.multimodal_survival.settings import CellSettings


def test_the_til_rule_is_strict_unless_told():
    xy = np.r_[np.full((21, 2), 5), np.full((20, 2), 15)]
    kinds = np.r_[[0] * 11, [1] * 10, [0] * 10, [1] * 10]
    counts = per_tile(xy, kinds, np.array([[0, 0], [10, 10]]), 10)
    assert counts.tolist() == [[11, 10, 0], [10, 10, 0]]
    assert composition(counts, CellSettings())[["TIL tiles", "Lymphocyte fraction"]].tolist() == [
        0.5,
        21 / 41,
    ]
    assert composition(counts, CellSettings(inclusive=True))["TIL tiles"] == 1
