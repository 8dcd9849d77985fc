import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import requests

from support.projects import environment


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, url, cwd, **env):
    """A server of our own on loopback, for the length of a block."""
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=cwd,
            env=environment(**env),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            for _ in range(600):
                try:
                    requests.get(f"{url}/health", timeout=30)
                    break
                except requests.ConnectionError:
                    log.seek(0)
                    assert process.poll() is None, log.read().decode()
                    time.sleep(0.2)
            yield url
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)
            process.wait(60)


@contextmanager
def postgres():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    if not found[-1]:
        pytest.skip("PostgreSQL is not installed")
    tools, port = Path(found[-1]).parent, free_port()
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(*command):
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        run(tools / "initdb", "-D", "db", "-U", "mlflow", "-A", "trust", "-E", "UTF8", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k {folder} -F"
        run(tools / "pg_ctl", "-D", "db", "-o", options, "-l", "log", "-w", "start")
        try:
            yield f"postgresql+psycopg2://mlflow@127.0.0.1:{port}/postgres"
        finally:
            run(tools / "pg_ctl", "-D", "db", "-m", "immediate", "stop")


@contextmanager
def mlflow_server(folder):
    """`mlflow server` over PostgreSQL, with artifacts sent through it."""
    with postgres() as database:
        port = free_port()
        command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", database]
        command += ["--artifacts-destination", folder / "artifacts", "--port", port, "--workers", 1]
        with running(
            command, f"http://127.0.0.1:{port}", folder, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"
        ) as url:
            yield url
