import numpy as np
import pytest
import torch

from coverslip.core.errors import CoverslipError
from coverslip.nets import training
from coverslip.nets.pooling import BagEnsemble, OneBag
from coverslip.nets.runtime import Runtime
from coverslip.nets.schedule import Schedule
from coverslip.nets.training import Objective, train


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


def test_batches_on_a_device_keep_their_order():
    runtime = Runtime(torch.nn.Identity(), np.zeros(1, "f4"), device=torch.device("cpu"))
    assert [x.item() for (x,) in runtime.stream(np.arange(300, dtype="f4")[:, None])] == list(
        range(300)
    )


def fit(validation_losses):
    network, losses, weights = torch.nn.Linear(1, 1), iter(validation_losses), []
    objective = Objective(
        4,
        lambda rows, _: (torch.ones(len(rows), 1),),
        lambda x: network(x).mean(),
        lambda: next(losses),
    )
    train(
        network,
        objective,
        Schedule(patience=2),
        0,
        lambda *_: weights.append(network.weight.item()),
    )
    return network.weight.item(), weights


def test_training_stops_early_and_returns_to_its_best_epoch():
    final, weights = fit([4, 3, 1, 2, 2, 0, 0])
    assert len(set(weights)) == 5
    assert final == weights[2]


def test_divergence_is_an_error():
    with pytest.raises(CoverslipError, match="diverged in epoch 2"):
        fit([2, 1, float("nan")])


class Cramped(torch.nn.Linear):
    """Runs out of memory with more than three samples."""

    room = 3

    def forward(self, x):
        if len(x) > self.room:
            raise torch.OutOfMemoryError
        return super().forward(x)


def test_a_batch_that_does_not_fit_is_split_and_gives_the_same_result():
    samples, fitted = np.random.default_rng(0).normal(size=(20, 4)).astype("f4"), []
    for room in (3, 100):
        with training.seeded(0):
            network = Cramped(4, 1)
        network.room = room
        objective = training.Objective(
            20,
            lambda rows, _: (torch.from_numpy(samples[rows]),),
            lambda x, n=network: n(x).square().mean(),
        )
        training.train(network, objective, Schedule(epochs=3, batch_size=10), 0, lambda *_: None)
        fitted.append(
            np.array(list(Runtime(network, samples[0], device=torch.device("cpu")).stream(samples)))
        )
    assert fitted[0] == pytest.approx(fitted[1], abs=1e-5)
    network.room = 0
    with pytest.raises(CoverslipError, match="no room"):
        list(Runtime(network, samples[0], device=torch.device("cpu")).stream(samples))


def test_the_default_detector_learns_from_random_weights():
    from coverslip.nets.detector import Detector

    torch.manual_seed(0)
    network = Detector("cspdarknet53.ra_in1k", False, {"width": 16, "classes": 2})
    pixels, centres = torch.full((2, 64, 64, 3), 230, dtype=torch.uint8), torch.zeros(2, 16, 16)
    pixels[:, 16:24, 32:40], centres[:, 4:6, 8:10] = 40, 1
    optimiser, losses = torch.optim.Adam(network.parameters(), 2e-3), []
    for _ in range(15):
        logits = network(pixels)[0][:, 0]
        losses.append(torch.nn.functional.binary_cross_entropy_with_logits(logits, centres))
        optimiser.zero_grad()
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0] / 2
