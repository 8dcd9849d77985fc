import numpy as np
import pytest

from coverslip.stats import froc


def test_froc_by_hand():
    # Four slides. One lesion is found before any false peak, one after two, and two never.
    lesions, false = [[0.9, 0.5], [0], [0], []], [[0.8], [0.6], [], []]
    curve = froc.froc_curve(lesions, false)(np.ones((1, 4)))[0]
    assert curve.tolist() == [0.25, 0.5, 0.5, 0.5, 0.5, 0.5]
    assert froc.froc_score(lesions, false)(np.ones((1, 4)))[0] == pytest.approx(2.75 / 6)
