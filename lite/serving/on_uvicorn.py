"""The application, served by this process."""

import contextlib
import importlib.util
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from lite.arguments import require_function
from lite.errors import Error
from lite.extras import install_command
from lite.inputs.labels import Labels
from lite.inputs.preprocessing import Preprocessing
from lite.serving.config import Config, Models
from lite.serving.listening import listener, require_address, url_of

_KEEP_ALIVE = 75  # seconds; longer than a load balancer's usual 60, so that it closes first


def _require_extra(*modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise Error(f"serving needs {module}: run `{install_command('serve')}`")


def application(
    models: Models,
    *,
    batch_size: int | None = None,
    batch_wait: float = 0.005,
    workers: int = 1,
    max_request_bytes: int = 2**24,
    max_queue: int | None = 64,
    token: str | None = None,
    pictures: Preprocessing | None = None,
    labels: Labels | Mapping[str, Labels] | None = None,
    **options: Any,
) -> Any:
    """An ASGI application with the models open, for `run` or any ASGI server.

    `models` is one, a list or a dict by name; a path is named by its stem. `options` go to
    `Network`. `labels` and `tuning` are for all models, or dicts by name. With a `batch_size`,
    requests that arrive within `batch_wait` seconds are joined along axis 0.
    """
    _require_extra("starlette", "prometheus_client")
    from lite.serving.routes import make_application

    config = Config(
        models,
        batch_size=batch_size,
        batch_wait=batch_wait,
        workers=workers,
        max_request_bytes=max_request_bytes,
        max_queue=max_queue,
        token=token,
        pictures=pictures,
        labels=labels,
        options=options,
    )
    return make_application(config)


def run(
    application: Any,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    on_ready: Callable[[str], object] | None = None,
) -> None:
    """Serves on uvicorn until SIGTERM or Ctrl-C, and then finishes the requests in flight.

    `on_ready` gets the URL once it takes connections. Port 0 takes a free one.
    """
    require_address(host, port)
    require_function("on_ready", on_ready, optional=True)
    require_function("application", application)
    _require_extra("uvicorn", "httptools", "starlette")
    import uvicorn

    from lite.serving.bodies import STALL
    from lite.serving.headers import BoundedHeaders

    config = uvicorn.Config(
        application,
        http=BoundedHeaders,
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE,
    )
    server = uvicorn.Server(config)

    def stop() -> None:
        server.should_exit = True

    # uvicorn has its own handler meanwhile, and raises the signal again when it has finished.
    with listener(host, port) as door, _on_sigterm(stop):
        door.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit these
        door.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # for a client that vanishes
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # for a client that does not read its answer
            door.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALL * 1000)
        if on_ready is not None:
            on_ready(url_of(host, door.getsockname()[1]))
        server.run([door])


@contextlib.contextmanager
def _on_sigterm(action: Callable[[], object]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda *_: action())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
