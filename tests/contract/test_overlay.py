from types import SimpleNamespace

import numpy as np
from scipy.special import softmax

from coverslip.contract.overlay import by_slide


def test_flat_attention_is_not_drawn():
    slide, scores = SimpleNamespace(job=SimpleNamespace(tiles=500)), np.linspace(0, 1, 500)
    focused = np.where(scores > 0.99, 4.0, 0)
    for logits, names in ((0.5 * scores, ["tile_score"]), (focused, ["attention", "tile_score"])):
        (overlay,) = by_slide({"attention": softmax(logits), "tile_score": scores}, [slide])
        assert list(overlay.tiles) == names
