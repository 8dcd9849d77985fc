"""Parallelism helpers: thread limits, reading ahead, and the executor interface."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

_THREADS_VARIABLE = "COVERSLIP_THREADS"
# Applies a function to each item, and yields (index, result) pairs as they finish.
Executor = Callable[[Callable[[Any], Any], Sequence[Any]], Iterator[tuple[int, Any]]]


@dataclass(frozen=True)
class LostWork:
    """An executor's result for an item whose workers kept dying."""

    why: str


def serial_map(work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
    """Apply `work` to each item in this process: the executor for a single machine."""
    return enumerate(map(work, items))


def usable_cores() -> int:
    """Count the cores that this process may run on."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(cores, int(os.environ.get(_THREADS_VARIABLE, cores)))


def limit_threads(count: int) -> None:
    """Limit this process's libraries to `count` threads, including those not yet loaded."""
    import cv2
    import threadpoolctl

    if os.environ.get(_THREADS_VARIABLE) != str(count):
        os.environ.update(dict.fromkeys((_THREADS_VARIABLE, "OMP_NUM_THREADS"), str(count)))
        cv2.setNumThreads(count)
        threadpoolctl.threadpool_limits(count)
        if "torch" in sys.modules:
            sys.modules["torch"].set_num_threads(count)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread for L-BFGS, which alternates between NumPy's and SciPy's OpenBLAS.

    Each copy's idle threads spin on the cores that the other needs, which is many times slower.
    """
    import threadpoolctl

    with threadpoolctl.threadpool_limits(1, "blas"):
        yield


def read_ahead[T](items: Iterable[T]) -> Iterator[T]:
    """Yield `items`, producing each in a thread while the one before is being used."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(next, iterator, None)
        while (item := pending.result()) is not None:
            pending = pool.submit(next, iterator, None)
            yield item
