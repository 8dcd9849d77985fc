import numpy as np
import pytest
import torch

from coverslip.nets.fusion import Drop, SurvivalNetwork, risk_of, survival_loss
from coverslip.nets.pooling import pack

HAZARDS = torch.tensor([[0.1, 0.2, 0.3, 0.4]])


@pytest.mark.parametrize(
    ("event", "alpha", "whole_bin", "likelihood"),
    [
        (True, 0, True, 0.9 * 0.8 * 0.3),
        (False, 0, True, 0.9 * 0.8 * 0.7),
        (False, 0, False, 0.9 * 0.8),
        (False, 0.5, True, (0.9 * 0.8 * 0.7) ** 0.5),
    ],
)
def test_the_likelihood_by_hand(event, alpha, whole_bin, likelihood):
    loss = survival_loss(
        HAZARDS.logit(), torch.tensor([2]), torch.tensor([event]), alpha, whole_bin
    )
    assert loss.item() == pytest.approx(-np.log(likelihood))
    assert risk_of(HAZARDS.logit()).item() == pytest.approx(-(0.9 + 0.72 + 0.504 + 0.3024))


@pytest.mark.parametrize("kind", ["amil", "fusion", "concat"])
def test_a_patient_scores_the_same_alone_packed_or_shuffled(kind):
    rng, network = np.random.default_rng(0), SurvivalNetwork(kind, 6, 5, 0.25, True).eval()
    bags, omics = [rng.normal(size=(n, 6)) for n in (3, 40, 1)], torch.randn(3, 5)
    together = network(network.attention(*pack(bags), 3), omics)
    alone = network(network.attention(*pack([bags[1][::-1]]), 1), omics[1:2])
    assert torch.allclose(together[1], alone[0], atol=1e-5)


def test_dropout_drops_its_share_and_keeps_the_mean():
    dropped = Drop(0.25)(torch.ones(333, 301))
    assert (dropped == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
