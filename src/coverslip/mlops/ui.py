"""The MLflow UI, on loopback, without its Assistant."""

import logging
import os
import sys
from typing import Any, NoReturn

from coverslip.core.progress import log
from coverslip.mlops.serving import LOOPBACK, listen
from coverslip.mlops.tracking.location import Location
from coverslip.mlops.tracking.registry import connect

_ASSISTANT = "/ajax-api/3.0/mlflow/assistant"
_LEAN = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "PYTHONWARNINGS": "ignore",
}


def create_app() -> Any:
    """Build MLflow's app with its Assistant blocked. This is the `mlflow.app` entry point.

    The Assistant would send what the store holds to a language model, and run commands for anyone
    on this machine. MLflow has no switch for it.
    """
    from mlflow.server.fastapi_app import create_fastapi_app
    from starlette.responses import JSONResponse
    from starlette.routing import Mount

    app = create_fastapi_app()
    refusal = JSONResponse({"detail": "Coverslip switches the Assistant off."}, 403)
    app.router.routes.insert(0, Mount(_ASSISTANT, refusal))
    # The page asks for a presigned link to each file, and then falls back to the file itself.
    handlers = logging.getLogger("mlflow.server.handlers")
    handlers.addFilter(lambda record: "Presigned download" not in record.getMessage())
    return app


def run_ui(location: Location, port: int) -> NoReturn:
    """Replace this process with MLflow's UI server for a store."""
    listen(port).close()
    connect(location)
    log.info("The MLflow UI is starting at http://%s:%d", LOOPBACK, port)
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", location.uri]
    command += ["--host", LOOPBACK, "--port", str(port), "--workers", "1", "--no-serve-artifacts"]
    command += ["--default-artifact-root", (location.artifacts / "default").as_uri()]
    command += ["--app-name", "coverslip", "--uvicorn-opts", "--log-level warning"]
    os.execve(command[0], command, os.environ | _LEAN)
