import numpy as np
import pytest

from coverslip.methods.multimodal_survival import network


def test_a_large_bag_pools_alike_in_chunks(blended, monkeypatch):
    _, model = blended
    bag = np.random.default_rng(0).normal(size=(50, 6)).astype("f4")
    networks = model.predictor().networks
    (whole,) = networks.pool([bag])
    monkeypatch.setattr(network, "_CHUNK", 16)
    for ours, theirs in zip(*networks.pool([bag]), whole, strict=True):
        assert ours == pytest.approx(theirs, abs=1e-5)
