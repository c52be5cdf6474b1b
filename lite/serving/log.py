"""Writes the server's log. Each entry is one line, with a client's control characters escaped."""

import logging
import time
import traceback
from pathlib import Path
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lite.errors import printable, quoted

_failures, _accesses = logging.getLogger("lite.serving"), logging.getLogger("lite.serving.access")


def start(access_log: bool) -> None:
    """Sends the log to standard error, unless the program has set up logging."""
    if not _failures.hasHandlers():
        _failures.addHandler(handler := logging.StreamHandler())
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    if access_log:
        _accesses.setLevel(logging.INFO)


def _request(scope: Scope) -> str:
    client = (scope.get("client") or "-")[0]
    return f"{printable(client)} {printable(scope['method'], 20)} {quoted(scope['path'], 200)}"


def failure(scope: Scope, status: int, cause: str) -> None:
    level = logging.ERROR if status == 500 else logging.WARNING
    _failures.log(level, "%s %d: %s", _request(scope), status, printable(cause, 2000))


def traced(error: BaseException) -> str:
    """Puts an error and its traceback on one line, with the innermost frame first."""
    frames = reversed(traceback.extract_tb(error.__traceback__))
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return f"{type(error).__name__}: {printable(error, 500)} (at {places})"


def with_access_log(app: ASGIApp) -> ASGIApp:
    async def logged(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await app(scope, receive, send)
        begun, status, size = time.perf_counter(), 0, 0

        def noting(message: Message) -> Any:
            nonlocal status, size
            status, size = message.get("status", status), size + len(message.get("body", b""))
            return send(message)

        try:
            await app(scope, receive, noting)
        finally:
            spent = (time.perf_counter() - begun) * 1000
            _accesses.info("%s %d %d bytes %.1f ms", _request(scope), status, size, spent)

    return logged
