"""Running a network on the CPU, through OpenVINO."""

import contextlib
import io
import logging
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import openvino
import torch

from coverslip.core.errors import CoverslipError
from coverslip.core.threads import usable_cores


def _to_openvino(network: torch.nn.Module, example: np.ndarray) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            program = torch.export.export(network.cpu(), (torch.from_numpy(example[None]),))
            return openvino.convert_model(program, input=[[1, *example.shape]])
    except openvino.frontend.OpConversionFailure as error:
        raise CoverslipError(
            f"This network uses an operation that OpenVINO lacks. Choose another.\n{error}"
        ) from None


def _quantise(model: Any, calibration: Sequence[np.ndarray], attention: bool) -> Any:
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF looks for CUDA
    import nncf

    nncf.set_log_level(logging.ERROR)
    with contextlib.redirect_stdout(io.StringIO()):  # NNCF's progress bars have no switch
        return nncf.quantize(
            model,
            nncf.Dataset([sample[None] for sample in calibration]),
            subset_size=len(calibration),
            model_type=nncf.ModelType.TRANSFORMER if attention else None,
        )


class CpuRuntime:
    """A network compiled for this processor. The arguments are those of `Runtime`."""

    def __init__(
        self,
        network: torch.nn.Module,
        example: np.ndarray,
        calibration: Sequence[np.ndarray] | None,
    ) -> None:
        model = _to_openvino(network, example)
        if calibration is not None:
            attention = any(isinstance(m, torch.nn.LayerNorm) for m in network.modules())
            model = _quantise(model, calibration, attention)
        # One sample on each core keeps its activations in that core's cache. The precision is
        # named because OpenVINO would otherwise choose bfloat16 where the processor has it.
        self._cores = usable_cores()
        self._idle: list[Any] = []
        self._compiled = openvino.Core().compile_model(
            model,
            "CPU",
            {
                "INFERENCE_PRECISION_HINT": "f32",
                "NUM_STREAMS": self._cores,
                "INFERENCE_NUM_THREADS": self._cores,
                "ENABLE_CPU_PINNING": False,
            },
        )

    def stream(self, samples: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield each sample's outputs, in order."""

        def finish(request: Any) -> tuple[np.ndarray, ...]:
            request.wait()
            return tuple(tensor.data[0].copy() for tensor in request.output_tensors)

        running: deque[Any] = deque()
        for sample in samples:
            if len(running) < 3 * self._cores:
                request = self._idle.pop() if self._idle else self._compiled.create_infer_request()
            else:
                request = running.popleft()
                yield finish(request)
            request.start_async([sample[None]], share_inputs=False)
            running.append(request)
        yield from map(finish, running)
        self._idle += running
