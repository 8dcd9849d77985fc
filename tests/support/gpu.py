"""A stand-in for a CUDA device, on which the GPU paths run without one.

Values stay in ordinary memory, and a mark on a tensor's storage says that it is on the GPU. What
can change a result there is imitated: autocast's 16 bits, TF32 in convolutions, and the refusal to
mix devices or to hand NumPy a tensor. The order in which a real GPU adds numbers up is not.
"""

from collections import Counter
from contextlib import contextmanager
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_flatten, tree_map

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
_ACROSS_DEVICES = {
    "copy_",
    "__getitem__",
    "__setitem__",
    "__set__",
    "_has_compatible_shallow_copy_type",
}


def _tensors(values):
    return [value for value in tree_flatten(values)[0] if isinstance(value, torch.Tensor)]


def _is_there(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def _marked(result):
    for tensor in _tensors(result):
        tensor.untyped_storage().on_gpu = True
    return result


def _device_among(args, kwargs):
    named = [
        a
        for a in (*args, kwargs.get("device"))
        if isinstance(a, torch.device) or a in ("cuda", "cpu")
    ]
    return torch.device(named[0]).type if named else None


def _as_tf32(tensor):
    """Rounded to ten bits of mantissa."""
    return ((tensor.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


class _Gpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.calls = Counter()

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        given = _tensors((args, kwargs))
        there = [tensor for tensor in given if _is_there(tensor)]
        plain = [a for a in args if isinstance(a, str | torch.device)]
        wanted = name if name in ("cpu", "cuda") else _device_among(plain, kwargs)
        if func is torch.device or name == "_parse_to" or not (there or wanted == "cuda"):
            return args[0] if name == "pin_memory" else func(*args, **kwargs)
        if name == "__get__":
            return self._attribute(func, args[0])
        if name in ("numpy", "__array__"):
            raise TypeError("a tensor on the GPU must go to the CPU before NumPy can have it")
        if wanted:
            return self._moved(func, name, args, kwargs, wanted)
        if name not in _ACROSS_DEVICES and any(t.ndim and not _is_there(t) for t in given):
            raise RuntimeError(f"{name} was given tensors on two devices")
        self.calls[name] += 1
        rounds = torch.backends.cudnn.conv.fp32_precision == "tf32" and not torch.is_grad_enabled()
        if name == "conv2d" and rounds and args[0].dtype == args[1].dtype == torch.float32:
            args = (*map(_as_tf32, args[:2]), *args[2:])
        result = func(*args, **kwargs)
        return result if name == "copy_" else _marked(result)

    def _attribute(self, getter, tensor):
        answers = {"device": GPU, "is_cuda": True, "is_cpu": False}
        name = getter.__self__.__name__
        return answers[name] if name in answers else _marked(getter(tensor))

    def _moved(self, func, name, args, kwargs, wanted):
        def at_home(value):
            return (
                CPU
                if isinstance(value, torch.device) or (isinstance(value, str) and value == "cuda")
                else value
            )

        result = (
            args[0]
            if name == "cuda"
            else func(*tree_map(at_home, args), **tree_map(at_home, kwargs))
        )
        if _is_there(result) != (wanted == "cuda"):
            shared = any(result.untyped_storage() is t.untyped_storage() for t in _tensors(args))
            result = result.clone() if shared else result
        return _marked(result) if wanted == "cuda" else result


@contextmanager
def stand_in_gpu():
    """Yields how often each function ran on it, so that a test can show that it was used."""
    autocast, fork = torch.autocast, torch.random.fork_rng

    def cuda_autocast(device_type, dtype=torch.float16, enabled=True):
        assert device_type == "cuda" or not enabled
        return autocast("cpu", dtype, enabled)

    with (
        mock.patch("torch.autocast", cuda_autocast),
        mock.patch("torch.random.fork_rng", lambda: fork([])),
        mock.patch(
            "torch.accelerator.current_stream", lambda: mock.Mock(is_capturing=lambda: False)
        ),
        mock.patch.multiple(
            "torch.cuda", is_available=lambda: True, is_bf16_supported=lambda: True
        ),
        _Gpu() as gpu,
    ):
        yield gpu.calls
