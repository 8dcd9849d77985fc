"""Spreading slides and folds over the cluster in `RAY_ADDRESS`, as Ray tasks."""

import os
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from coverslip.core.errors import CoverslipError
from coverslip.core.progress import progress
from coverslip.core.threads import Executor, LostWork, limit_threads, serial_map
from coverslip.mlops.cluster.session import QUIET, on_cluster, ray_session

RETRIES = 3
_SLIDE_CPUS = 4  # more threads than this on one slide are used poorly
_MIN_GPU_FRACTION = 0.25
# In a worker process: the work of the present call, with whatever it has loaded since.
_worker_cache: dict[str, Callable[[Any], Any]] = {}


def resources_per_task(
    nodes: Sequence[Mapping[str, float]], tasks: int, gpus: float | None = None
) -> dict[str, float]:
    """Choose each task's CPUs and GPUs, so that the most run at once and each fits on a node."""
    gpu_nodes = [node for node in nodes if node.get("GPU") and gpus != 0]
    pool = gpu_nodes or [node for node in nodes if node.get("CPU")]
    if not pool:
        raise CoverslipError(
            "The Ray cluster has no worker with a CPU. Start one, or unset RAY_ADDRESS."
        )
    cpus, cards = ([node.get(kind, 0) for node in pool] for kind in ("CPU", "GPU"))
    if gpus and gpus > max(cards):
        raise CoverslipError(
            f"tune.gpus is {gpus:g}, and no node has more than {max(cards):g}. Lower it."
        )
    if gpus is None:
        gpus = max(_MIN_GPU_FRACTION, 1 / -(-tasks // sum(cards))) if sum(cards) else 0
    at_once = [card // gpus if gpus else -(-tasks // len(pool)) for card in cards]
    return {
        "cpu": max(1, min(cpu // max(1, n) for cpu, n in zip(cpus, at_once, strict=True))),
        "gpu": gpus,
    }


def live_nodes(ray: Any) -> list[dict[str, float]]:
    """List the resources of each live node."""
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def init_worker(folder: str, cpus: float) -> None:
    """Make a worker see the driver's relative paths, and keep to its share of the node."""
    try:
        os.chdir(folder)
    except OSError:
        raise CoverslipError(
            f"A worker cannot see {folder}. Put the project on storage that every node mounts at"
            " the same path; `coverslip doctor` checks that."
        ) from None
    os.environ.update(QUIET)
    limit_threads(max(1, int(cpus)))


def _task(token: str, held: list[Any], folder: str, cpus: float, item: Any) -> Any:
    import ray

    init_worker(folder, cpus)
    if token not in _worker_cache:
        _worker_cache.clear()
        _worker_cache[token] = ray.get(held[0])
    return _worker_cache[token](item)


def ray_map(ray: Any, share: Mapping[str, float]) -> Executor:
    """Make an executor whose tasks start in the items' order. The work goes to each node once."""
    # A task with a GPU would otherwise get a new process, and load its network again.
    remote = ray.remote(
        num_cpus=share["cpu"], num_gpus=share["gpu"], max_retries=RETRIES, max_calls=0
    )(_task)

    def execute(work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        common = uuid.uuid4().hex, [ray.put(work)], str(Path.cwd()), share["cpu"]
        waiting = {remote.remote(*common, item): index for index, item in enumerate(items)}
        while waiting:
            (done,), _ = ray.wait(list(waiting), num_returns=1)
            try:
                result = ray.get(done)
            except ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, CoverslipError | OSError):
                    raise error.cause from None
                raise
            except ray.exceptions.RayError as error:
                result = LostWork(f"its worker died {RETRIES + 1} times ({type(error).__name__})")
            yield waiting.pop(done), result

    return execute


@contextmanager
def slide_executor(networks: bool = True) -> Iterator[Executor]:
    """Run slides serially or, with `RAY_ADDRESS`, on the cluster: on its GPUs, if `networks`."""
    if not on_cluster():
        yield serial_map
        return
    with ray_session() as ray:
        nodes = live_nodes(ray)
        slots = sum(node.get("GPU", 0) for node in nodes) if networks else 0
        slots = slots or sum(-(-node.get("CPU", 0) // _SLIDE_CPUS) for node in nodes)
        share = resources_per_task(nodes, max(1, int(slots)), None if networks else 0)
        yield ray_map(ray, share)


def each_fold(
    execute: Executor, work: Callable[[Any], Any], names: Sequence[str], what: str
) -> dict[str, Any]:
    """Run `work` on each fold, and return the results in the folds' order."""
    results = dict(progress(execute(work, names), what, len(names), "folds"))
    for index, result in results.items():
        if isinstance(result, LostWork):
            raise CoverslipError(
                f"Fold {names[index]}: {result.why}. Check the workers' memory, and run again."
            )
    return {name: results[index] for index, name in enumerate(names)}
