"""Running a network over small samples, several at a time."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from torch import Tensor, nn

from coverslip.nets.runtime import Runtime


class _OverStacks(nn.Module):
    def __init__(self, network: nn.Module, size: int) -> None:
        super().__init__()
        self.network, self.size = network, size

    def forward(self, stacks: Tensor) -> tuple[Tensor, ...]:
        result = self.network(stacks.flatten(0, 1))
        outputs = result if isinstance(result, tuple) else (result,)
        return tuple(output.unflatten(0, (-1, self.size)) for output in outputs)


class StackedRuntime:
    """Runs small samples `size` at a time. Singly, the CPU would wait on loading the weights."""

    def __init__(self, network: nn.Module, example: np.ndarray, size: int) -> None:
        self._size = size
        self._runtime = Runtime(_OverStacks(network, size), np.stack([example] * size))

    def run(self, samples: Iterable[np.ndarray]) -> list[np.ndarray]:
        """Run the network, and return an array per output, with a row for each sample."""
        count = 0

        def stacks(waiting: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
            nonlocal count
            while chunk := list(islice(waiting, self._size)):
                count += len(chunk)
                yield np.array(chunk + chunk[:1] * (self._size - len(chunk)))

        outputs = list(zip(*self._runtime.stream(stacks(iter(samples))), strict=True))
        return [np.concatenate(each)[:count] for each in outputs]
