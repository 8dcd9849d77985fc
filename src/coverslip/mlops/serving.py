"""Scoring over HTTP, on loopback, by MLflow's protocol."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coverslip.core.errors import CoverslipError
from coverslip.core.progress import log

if TYPE_CHECKING:
    from coverslip.inference.model import Model

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 1 << 20


def listen(port: int) -> socket.socket:
    """Open a socket on loopback."""
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise CoverslipError(f"Port {port}: {os.strerror(error.errno or 0)}. Use --port.") from None


def scoring_app(current: Callable[[], Model], root: Path) -> Any:
    """Build mLflow's scoring server for the `current` model, which reads only below `root`."""
    os.environ.setdefault("MLFLOW_SCORING_SERVER_REQUEST_TIMEOUT", "86400")  # slides take minutes
    import mlflow.pyfunc
    from mlflow.pyfunc import scoring_server
    from starlette.middleware.trustedhost import TrustedHostMiddleware
    from starlette.responses import JSONResponse

    from coverslip.mlops.pyfunc import CurrentModel, signature

    if not root.is_dir():
        raise CoverslipError(f"--slides {root} is not a folder.")
    # Built from the checked model folder with this installation's code, not the registry's copy.
    meta = mlflow.models.Model(signature=signature(), flavors={"python_function": {}})
    app = scoring_server.init(mlflow.pyfunc.PyFuncModel(meta, CurrentModel(current, root)))

    def refusal(status: int, message: str) -> JSONResponse:
        return JSONResponse({"error_code": "BAD_REQUEST", "message": message}, status)

    async def guard(request: Any, call_next: Any) -> Any:
        if request.method == "POST":
            length = request.headers.get("content-length")
            if length is None or int(length) > MAX_REQUEST_BYTES:
                return refusal(413, f"Send a Content-Length of at most {MAX_REQUEST_BYTES} bytes.")
            content_type = request.headers.get("content-type", "")
            if not content_type.startswith(("application/json", "text/csv")):
                return refusal(415, "Send application/json or text/csv.")
        response = await call_next(request)
        if response.status_code < 400 or response.headers.get("content-type") != "application/json":
            return response
        # MLflow adds its stack trace to an error.
        error = json.loads(b"".join([chunk async for chunk in response.body_iterator]))
        return refusal(response.status_code, str(error.get("message", error))[:1000])

    app.middleware("http")(guard)
    # A web page can point its own name at 127.0.0.1; its requests then carry that name.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"])
    return app


def serve(current: Callable[[], Model], root: Path, port: int) -> None:
    """Score slides over HTTP until interrupted."""
    import uvicorn

    model = current()
    with listen(port) as listener:
        app = scoring_app(current, root)
        model.predictor()
        address = f"http://{LOOPBACK}:{listener.getsockname()[1]}/invocations"
        log.info("%s scores slides below %s at %s", model.name, root, address)
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
