"""The inference runtime of every network: OpenVINO for pixels on a CPU, and otherwise PyTorch.

Both compute in full fp32, so that a model gives the same answer on either.
"""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np
import torch

from coverslip.core.errors import CoverslipError
from coverslip.slides.source import SlideError

Outputs = tuple[np.ndarray, ...]
_CUDA_BATCH, _CUDA_VALUES = 128, 128 * 256 * 256 * 3
NO_ROOM = (
    "The GPU has no room for even the smallest batch. Free it, choose a smaller network or tiles,"
    " or set CUDA_VISIBLE_DEVICES= to use the CPU."
)


def best_device() -> torch.device:
    """Return CUDA if there is a GPU, otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextlib.contextmanager
def _full_precision() -> Iterator[None]:
    """Turn off TF32, to whose ten bits CUDA's convolutions round their inputs by default."""
    switches = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)  # type: ignore[attr-defined]
    before = [switch.fp32_precision for switch in switches]
    try:
        for switch in switches:
            switch.fp32_precision = "ieee"
        yield
    finally:
        for switch, value in zip(switches, before, strict=True):
            switch.fp32_precision = value


def _require_finite(outputs: Outputs) -> Outputs:
    if not all(np.isfinite(output).all() for output in outputs):
        raise SlideError(
            "the network gave values that are not finite numbers. Check its weights and the input."
        )
    return outputs


class Runtime:
    """Runs a network over a stream of samples, and yields each one's outputs in order.

    The network takes a batch and returns a tensor or a tuple of them, batch first. `example` is
    one sample. With `ragged`, samples may differ in their first dimension, as bags do; such a
    network is a few matrix products, so it stays in PyTorch, which needs no compiling. With
    `calibration`, the network runs in int8, on the CPU, with ranges taken from those samples.
    `device` runs plain PyTorch on that device instead.
    """

    def __init__(
        self,
        network: torch.nn.Module,
        example: np.ndarray,
        ragged: bool = False,
        calibration: Sequence[np.ndarray] | None = None,
        device: torch.device | None = None,
    ) -> None:
        network.eval()
        self._batch = 1 if ragged else max(1, min(_CUDA_BATCH, _CUDA_VALUES // example.size))
        if device is None and calibration is None and (ragged or torch.cuda.is_available()):
            device = best_device()
        self._device = device
        if device is not None:
            # A copy: explanations and heads go on using the caller's network where it is.
            # The copy of a traced trunk comes back in training mode.
            self._network = copy.deepcopy(network).to(device).eval()
            self._run: Callable[[Iterable[np.ndarray]], Iterator[Outputs]] = self._on_device
            return
        from coverslip.nets.cpu_runtime import CpuRuntime  # a GPU needs no OpenVINO

        self._run = CpuRuntime(network, example, calibration).stream

    def stream(self, samples: Iterable[np.ndarray]) -> Iterator[Outputs]:
        """Yield each sample's outputs. The next samples are produced while these run."""
        return map(_require_finite, self._run(samples))

    def _on_device(self, samples: Iterable[np.ndarray]) -> Iterator[Outputs]:
        assert self._device is not None
        iterator, running = iter(samples), list[tuple[torch.Tensor, ...]]()
        while True:
            # The device works on the last batch while this one is gathered.
            chunk = list(islice(iterator, self._batch))
            for outputs in running:
                yield from zip(*(output.float().cpu().numpy() for output in outputs), strict=True)
            if not chunk:
                return
            running = self._launch(chunk)

    def _launch(self, chunk: list[np.ndarray]) -> list[tuple[torch.Tensor, ...]]:
        """Launch a batch on the device. If it does not fit, halve it and all later batches."""
        assert self._device is not None
        cuda, batch = self._device.type == "cuda", torch.from_numpy(np.stack(chunk))
        try:
            batch = (batch.pin_memory() if cuda else batch).to(self._device, non_blocking=True)
            with torch.inference_mode(), _full_precision():
                result = self._network(batch)
            return [result if isinstance(result, tuple) else (result,)]
        except torch.OutOfMemoryError:
            if len(chunk) == 1:
                raise CoverslipError(NO_ROOM) from None
        self._batch = half = min(self._batch, len(chunk) // 2)
        return [
            outputs
            for at in range(0, len(chunk), half)
            for outputs in self._launch(chunk[at : at + half])
        ]
