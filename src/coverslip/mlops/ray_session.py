"""Starting Ray so that it talks to nothing but loopback, or to the cluster in `RAY_ADDRESS`."""

import logging
import os
import secrets
import site
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from coverslip.core.environment import environment
from coverslip.core.errors import CoverslipError
from coverslip.core.threads import usable_cores

_QUIET = {
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}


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
    """Ray, started for the length of a block."""
    address = os.environ.get("RAY_ADDRESS")
    # Without the first of these, Ray listens on every interface and connects towards 8.8.8.8 to
    # learn its address. The switch works on Linux too, and is read on import.
    local = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with environment(_QUIET | ({} if address else local)), tempfile.TemporaryDirectory() as home:
        if address:
            import ray

            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        else:
            ray = _start_local(Path(home))
        try:
            yield ray
        finally:
            ray.shutdown()
