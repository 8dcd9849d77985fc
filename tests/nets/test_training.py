import numpy as np
import pytest
import torch

from coverslip.core.errors import CoverslipError
from coverslip.nets import training
from coverslip.nets.runtime import Runtime
from coverslip.nets.schedule import Schedule
from coverslip.nets.training import Objective, train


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
