"""A Ray head and two workers of our own, in a network namespace that has only loopback."""

import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psutil
import pytest

from support import projects

PORT = 6399


def wait_for(condition, seconds=120):
    deadline = time.time() + seconds
    while not (found := condition()):
        assert time.time() < deadline, "waited too long"
        time.sleep(0.02)
    return found


@dataclass
class Namespace:
    """Runs commands inside, and ends those that it started."""

    holder: subprocess.Popen
    env: dict
    started: list

    def inside(self, *command):
        return [
            "nsenter",
            "-t",
            str(self.holder.pid),
            "-U",
            "-n",
            "--preserve-credentials",
            *map(str, command),
        ]

    def run(self, root, *command, status=0, **env):
        return projects.shell(root, *self.inside(*command), status=status, **self.env | env)

    def start(self, root, *command, **env):
        log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        process = subprocess.Popen(
            self.inside(*command),
            cwd=root,
            env=projects.environment(**self.env | env),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        process.output = lambda: (log.seek(0), log.read())[1]
        self.started.append(process)
        return process

    def descendants(self):
        found = []
        for process in self.started:
            with suppress(psutil.Error):
                found += psutil.Process(process.pid).children(recursive=True)
        return found

    def busy_worker(self, title):
        """One of our cluster's worker processes whose title says that it is doing something."""
        for process in self.descendants():
            with suppress(psutil.Error):
                if "".join(process.cmdline()).startswith(title):
                    return process
        return None


@contextmanager
def namespace():
    command = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        "ip link set lo up && echo && exec cat",
    ]
    if not all(map(shutil.which, ("unshare", "nsenter", "ip"))):
        pytest.skip("needs network namespaces")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs network namespaces")
        space = Namespace(holder, {"HF_HUB_OFFLINE": "1"}, [])
        try:
            yield space
        finally:
            for process in space.descendants():
                with suppress(psutil.Error):
                    process.kill()
            for process in space.started:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()


@contextmanager
def ray_cluster(dashboard=False, workers=2):
    """Each worker has one CPU and one GPU, which exists only for placement."""
    with namespace() as space, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        with open(f"{home}/ray_bootstrap_config.yaml", "w") as file:  # noqa: PTH123
            file.write("{}")
        space.env |= {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",
        }
        common = [
            "ray",
            "start",
            "--block",
            "--disable-usage-stats",
            "--object-store-memory",
            10**8,
        ]
        head = [
            "--head",
            "--port",
            PORT,
            "--num-cpus",
            0,
            "--temp-dir",
            f"{home}/r",
            "--include-dashboard",
            dashboard,
        ]
        worker = ["--address", f"127.0.0.1:{PORT}", "--num-cpus", 1, "--num-gpus", 1]
        for k, own in enumerate([head, *[worker] * workers]):  # at once, they race for a socket
            ports = ["--min-worker-port", 20000 + 1000 * k, "--max-worker-port", 20999 + 1000 * k]
            node = space.start(home, *common, *own, *ports, HOME=home, PYTHONUNBUFFERED="1")
            wait_for(lambda p=node: "--block" in p.output() or p.poll() is not None)
            assert node.poll() is None, node.output()
        space.env["RAY_ADDRESS"] = f"127.0.0.1:{PORT}"
        yield space
