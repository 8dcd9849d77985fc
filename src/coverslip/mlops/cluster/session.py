"""Starting Ray so that it talks to nothing but loopback, or to the cluster in `RAY_ADDRESS`."""

import logging
import os
import secrets
import site
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from coverslip.core.environment import environment
from coverslip.core.errors import CoverslipError
from coverslip.core.threads import usable_cores

_CONNECT_S = 10
QUIET = {
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}


def on_cluster() -> bool:
    """Tell whether work goes to an existing cluster."""
    return os.environ.get("RAY_ADDRESS", "local") not in ("", "local")


def _connect() -> Any:
    import ray

    address = os.environ["RAY_ADDRESS"]
    if "://" in address:
        raise CoverslipError(
            f"RAY_ADDRESS is {address}. Run Coverslip on a node of the cluster, with the head's"
            " HOST:PORT or `auto`, or send it there with `ray job submit`."
        )
    try:
        if address != "auto":  # Ray itself would go on trying for many minutes
            host, _, port = address.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise CoverslipError(
            f"The Ray cluster at RAY_ADDRESS={address} cannot be used: {str(error).strip()[:400]}"
            " Check the address and RAY_AUTH_TOKEN with `ray status`, or unset RAY_ADDRESS."
        ) from None
    return ray


def _start_local(home: Path) -> Any:
    import ray
    from ray._private import ray_constants

    if ray_constants.ENABLE_RAY_CLUSTER:
        raise CoverslipError(
            "Ray was imported before Coverslip could confine it to loopback. Set"
            " RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0 before importing it."
        )
    # Even with usage reports off, Ray asks the cloud providers' metadata addresses where it is,
    # unless its home holds this file. Its processes get a home of their own; caches stay put.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    kept = {
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "PYTHONUSERBASE": site.getuserbase(),
    }
    with environment({"HOME": str(home), **kept}):
        ray.init(
            "local",
            num_cpus=usable_cores(),
            include_dashboard=False,
            log_to_driver=False,
            logging_level=logging.ERROR,
        )
    return ray


@contextmanager
def ray_session() -> Iterator[Any]:
    """Start Ray, or connect to the cluster, for the length of a block."""
    # Without the first of these, Ray listens on every interface and connects towards 8.8.8.8 to
    # learn its address. The switch works on Linux too, and is read on import.
    local = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with (
        environment(QUIET | ({} if on_cluster() else local)),
        tempfile.TemporaryDirectory() as home,
    ):
        ray = _connect() if on_cluster() else _start_local(Path(home))
        try:
            yield ray
        finally:
            ray.shutdown()
