import numpy as np
import pytest
import torch

from coverslip.nets.pooling import BagEnsemble, OneBag
from coverslip.nets.runtime import Runtime


def ensemble(pooling):
    torch.manual_seed(0)
    network = BagEnsemble(6, 3, 2, 8, 0.2, pooling).eval()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return network


@pytest.mark.parametrize("pooling", ["attention", "mean", "max"])
@pytest.mark.parametrize("device", [None, torch.device("cpu")], ids=["compiled", "torch"])
def test_a_bag_scores_the_same_alone_in_a_batch_and_permuted(pooling, device):
    network, sizes = ensemble(pooling), [1, 40, 7, 2, 9, 30, 3, 5]
    bags = [torch.randn(size, 6) for size in sizes]
    with torch.no_grad():
        packed = network(torch.cat(bags), torch.arange(8).repeat_interleave(torch.tensor(sizes)), 8)
    runtime = Runtime(OneBag(network), np.zeros((3, 6), "f4"), ragged=True, device=device)
    outputs = list(runtime.stream(bag[torch.randperm(len(bag))].numpy() for bag in bags))
    assert np.array([logits for logits, *_ in outputs]) == pytest.approx(
        packed.mean(1).numpy(), abs=1e-5
    )
    assert [attention.sum() for _, attention, _ in outputs] == pytest.approx([1] * 8, abs=1e-5)
