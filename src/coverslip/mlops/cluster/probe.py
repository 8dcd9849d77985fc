"""Asking each node of the cluster what it has and what it can see."""

import platform
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from coverslip.mlops.cluster.session import ray_session

_PACKAGES = ("coverslip", "ray", "torch", "timm", "openvino", "numpy")
_WAIT_S = 90


def probe_nodes(paths: Sequence[Path], token: Path) -> tuple[dict[str, str], dict[str, Any]]:
    """Return this machine's package versions, and a report from each node.

    A report has the node's resources and either `error`, or its `versions`, the `paths` that are
    `unseen` there, and whether it `shares` the folder of the file `token`.
    """

    # Nested, so that it travels whole and runs even where Coverslip is not installed.
    def look() -> dict[str, Any]:
        installed = {each.name.lower(): each.version for each in metadata.distributions()}
        versions = {name: installed.get(name, "absent").partition("+")[0] for name in packages}
        try:
            token.open("r+").close()
            shares = True
        except OSError:
            shares = False
        return {
            "versions": {"Python": ".".join(platform.python_version_tuple()[:2]), **versions},
            "unseen": [str(path) for path in paths if not path.exists()],
            "shares": shares,
        }

    packages, found = _PACKAGES, {}
    with ray_session() as ray:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        for node in (node for node in ray.nodes() if node["Alive"]):
            there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            try:
                answer = ray.get(
                    ray.remote(num_cpus=0, scheduling_strategy=there)(look).remote(),
                    timeout=_WAIT_S,
                )
            except ray.exceptions.RayError as error:
                answer = {"error": str(error).strip().splitlines()[-1]}
            found[f"{node['NodeManagerHostname']} ({node['NodeID'][:6]})"] = (
                node["Resources"] | answer
            )
    return look()["versions"], found
