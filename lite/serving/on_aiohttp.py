"""Serves an application from this process, until a signal ends it."""

import asyncio
import contextlib
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from lite.arguments import require_function
from lite.extras import require_modules
from lite.serving.listening import BACKLOG, allow_connections, listener, require_address, url_of

GRACE = 20  # seconds for the requests in flight after a signal; a second one cuts that short
_LAST_WORDS = 2  # seconds after that, for the refusals to be sent
# After each system call, the event loop waits this many seconds for a thread that reads or writes
# JSON. With Python's own 5 ms, a busy server takes a second over a health check.
_SWITCH_INTERVAL = 0.0002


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
    require_modules("serving", "serve", "aiohttp", "starlette")
    from lite.serving.bridge import Bridge
    from lite.serving.transfers import STALL

    allow_connections()
    signals = asyncio.Queue[int]()

    async def serve() -> None:
        bridge, loop = Bridge(application), asyncio.get_running_loop()
        listening = await loop.create_server(bridge, sock=door, backlog=BACKLOG)
        await signals.get()
        listening.close()
        ends = [loop.create_task(bridge.finish()), loop.create_task(signals.get())]
        await asyncio.wait(ends, timeout=GRACE, return_when=asyncio.FIRST_COMPLETED)
        await bridge.close(_LAST_WORDS)

    with (
        listener(host, port) as door,
        asyncio.Runner() as runner,  # uvloop accepts one connection in a turn, so probes would wait
        _signals_to(runner.get_loop(), signals) as caught,
    ):
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # connections inherit it, for answers left unread
            door.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALL * 1000)
        if on_ready is not None:
            on_ready(url_of(host, door.getsockname()[1]))
        interval = sys.getswitchinterval()
        sys.setswitchinterval(min(interval, _SWITCH_INTERVAL))
        try:
            runner.run(serve())
        finally:
            sys.setswitchinterval(interval)
    if signal.SIGINT in caught:
        signal.raise_signal(signal.SIGINT)


@contextlib.contextmanager
def _signals_to(
    loop: asyncio.AbstractEventLoop, signals: "asyncio.Queue[int]"
) -> Iterator[list[int]]:
    """Puts SIGTERM and SIGINT into the queue while the block lasts, and gives those that came."""
    caught: list[int] = []

    def handle(number: int, _: object = None) -> None:
        caught.append(number)
        loop.call_soon_threadsafe(signals.put_nowait, number)

    with contextlib.ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                undo.callback(signal.signal, number, signal.signal(number, handle))
                if sys.platform != "win32":  # this wakes the loop whichever thread gets the signal
                    loop.add_signal_handler(number, handle, number)
                    undo.callback(loop.remove_signal_handler, number)
        yield caught
