"""Serves an application from this process, on Granian's embedded server.

Granian speaks HTTP, and times out a connection that sends no complete headers. It is held to
HTTP/1.1, since in its automatic mode a silent connection would stay open for ever.
"""

import asyncio
import contextlib
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from lite.arguments import require_function
from lite.errors import Error
from lite.extras import require_modules
from lite.serving.listening import BACKLOG, listener, most_connections, require_address, url_of

GRACE = 20  # seconds for the requests in flight after a signal
_LAST_WORDS = 2  # seconds after that, for the refusals to be sent
_HEADER_BYTES = 2**16


def run(
    application: Any,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    on_ready: Callable[[str], object] | None = None,
) -> None:
    """Serves until SIGTERM or Ctrl-C, and then gives the requests in flight 20 seconds.

    `on_ready` gets the URL once it takes connections. Port 0 takes a free one.
    """
    require_address(host, port)
    require_function("on_ready", on_ready, optional=True)
    require_function("application", application)
    require_modules("serving", "serve", "granian", "starlette")
    from lite.serving.exchanges import Exchanges
    from lite.serving.transfers import STALL

    exchanges, signals = Exchanges(application), asyncio.Queue[int]()
    with (
        listener(host, port) as door,
        asyncio.Runner(loop_factory=_new_loop) as runner,
        _signals_to(runner.get_loop(), signals) as caught,
    ):
        door.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit these
        door.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)  # for a client that vanishes
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # for a client that does not read its answer
            door.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALL * 1000)
        server = _server(exchanges, door, STALL)
        if on_ready is not None:
            on_ready(url_of(host, door.getsockname()[1]))
        runner.run(_serve(server, signals, exchanges.abort))
    if signal.SIGINT in caught:
        signal.raise_signal(signal.SIGINT)


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def _server(application: Any, door: socket.socket, stall: float) -> Any:
    from granian import net
    from granian.constants import HTTPModes, Interfaces
    from granian.http import HTTP1Settings
    from granian.log import LogLevels
    from granian.server.embed import Server

    class OnOurSocket(Server):
        """Granian has no setting for this. Its own socket would share the port with a second
        server and say nothing, and would take neither a host's name nor the options above."""

        def _init_shared_socket(self) -> None:
            holder: Any = net.SocketHolder  # type: ignore[attr-defined]
            more: list[object] = [] if sys.platform == "win32" else [False]
            more += [BACKLOG] * sys.platform.startswith(("linux", "freebsd"))
            self._ssp, self._shd = None, holder(door.detach(), *more)

    return OnOurSocket(
        application,
        interface=Interfaces.ASGI,
        http=HTTPModes.http1,
        http1_settings=HTTP1Settings(int(stall * 1000), max_buffer_size=_HEADER_BYTES),
        websockets=False,
        backlog=BACKLOG,
        backpressure=most_connections(),
        log_level=LogLevels.error,
        log_dictconfig={"incremental": True, "handlers": {}, "loggers": {}},  # keep the program's
    )


async def _serve(server: Any, signals: "asyncio.Queue[int]", abort: Callable[[], None]) -> None:
    """A second signal ends the grace at once."""
    serving = asyncio.create_task(server.serve())

    async def next_signal(timeout: float | None) -> None:
        waiting = asyncio.create_task(signals.get())
        await asyncio.wait((serving, waiting), timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        waiting.cancel()

    await next_signal(None)
    if serving.done():
        raise Error("the HTTP server has stopped; its log has the cause") from serving.exception()
    server.stop()
    await next_signal(GRACE)
    abort()
    await asyncio.wait([serving], timeout=_LAST_WORDS)


@contextlib.contextmanager
def _signals_to(
    loop: asyncio.AbstractEventLoop, signals: "asyncio.Queue[int]"
) -> Iterator[list[int]]:
    """Puts SIGTERM and SIGINT into the queue while the block lasts, and gives those that came."""
    caught: list[int] = []

    def handle(number: int, _: object) -> None:
        caught.append(number)
        loop.call_soon_threadsafe(signals.put_nowait, number)

    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                undo.callback(signal.signal, number, signal.signal(number, handle))
        yield caught
