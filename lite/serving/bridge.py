"""Lets aiohttp's server call an ASGI application.

aiohttp reads and writes all HTTP, and closes a connection that is slow with its headers.
docs/internals/architecture.md says why it was chosen over the servers that speak ASGI themselves.
"""

import asyncio
import contextlib
from typing import Any

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Scope

from lite.serving.bodies import HAS_ARRIVED
from lite.serving.questions import JSON
from lite.serving.refusals import refusal
from lite.serving.transfers import STALL

_DISCONNECT = {"type": "http.disconnect"}
_SERVER = ("Server", "lite")  # in place of the versions of aiohttp and Python


class _Connection(web.RequestHandler):
    def __init__(self, server: web.Server) -> None:
        super().__init__(
            server,
            loop=(loop := asyncio.get_running_loop()),
            keepalive_timeout=STALL,  # from its start or its last answer, to complete headers
            lingering_time=STALL,  # for the rest of a refused body, or its sender sees no refusal
            auto_decompress=False,
            access_log=None,  # type: ignore[arg-type]
        )
        self.lost: asyncio.Future[None] = loop.create_future()

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        self.lost.set_result(None)

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """Refuses invalid HTTP without quoting it, as aiohttp would: the bytes may hold a token."""
        if not isinstance(exc, HttpProcessingError):
            return super().handle_error(request, status, exc, message)
        reason = f"the request is no valid HTTP/1.1: {exc.message.partition(':')[0]}"
        scope = {"client": self.peername, "method": "-", "path": ""}
        body = refusal(scope, HTTPException(400, reason)).body
        response = web.Response(status=400, body=body, content_type=JSON, headers=[_SERVER])
        response.force_close()
        return response


class _Exchange:
    """Presents one request and its response, as ASGI's `scope`, `receive` and `send`."""

    def __init__(self, request: web.BaseRequest, bridge: "Bridge") -> None:
        self._request, self._bridge, url = request, bridge, request.rel_url
        self._connection: Any = request.protocol
        self.scope: Scope = {
            "type": "http",
            "asgi": {"version": "3.0", "spec_version": "2.4"},
            "http_version": "1.1" if request.version == HttpVersion11 else "1.0",
            "method": request.method,
            "path": url.path,
            "query_string": url.raw_query_string.encode(errors="surrogateescape"),
            "headers": [(name.lower(), value) for name, value in request.raw_headers],
            "client": self._connection.peername,
            HAS_ARRIVED: request.content.is_eof(),
        }
        self._has_more, self._start = True, dict[str, Any]()
        self._expects = request.headers.get("Expect", "").lower() == "100-continue"
        self.response: web.StreamResponse | None = None
        self.is_complete = False

    async def receive(self) -> Message:
        if not self._has_more or self._connection.lost.done():
            await asyncio.shield(self._connection.lost)
            return _DISCONNECT
        content = self._request.content
        try:
            if self._expects:
                self._expects = False
                await self._request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
                self._request.writer.output_size = 0
            piece = await content.readany()
        except OSError:
            return _DISCONNECT
        except (HttpProcessingError, web.RequestPayloadError):
            raise HTTPException(400, "the chunks of the body are damaged") from None
        self._has_more = not content.at_eof()
        return {"type": "http.request", "body": piece, "more_body": self._has_more}

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self._start = dict(message)
            return
        body, has_more = message.get("body", b""), message.get("more_body", False)
        if self.response is None:
            self.response = self._response(None if has_more else body)
            await self.response.prepare(self._request)
        if not isinstance(self.response, web.Response):
            await self.response.write(body)
        if not has_more:
            await self.response.write_eof()
            self.is_complete = True

    def _response(self, body: bytes | None) -> web.StreamResponse:
        status, raw = self._start["status"], self._start.get("headers", ())
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in raw]
        headers.append(_SERVER)
        if body is None:
            response = web.StreamResponse(status=status, headers=headers)
        else:
            response = web.Response(status=status, headers=headers, body=body)
        if self._bridge.is_stopping or self._expects or ("connection", "close") in headers:
            response.force_close()
        return response


class Bridge:
    """Connects aiohttp to the application. A call makes the asyncio protocol for one connection."""

    def __init__(self, application: ASGIApp) -> None:
        self._application, self._server = application, web.Server(self._handle)
        self._tasks: set[Any] = set()  # of the requests in flight
        self.is_stopping = False

    def __call__(self) -> web.RequestHandler:
        return _Connection(self._server)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        exchange = _Exchange(request, self)
        asgi = (exchange.scope, exchange.receive, exchange.send)
        self._tasks.add(task := asyncio.current_task())
        try:
            with contextlib.suppress(ConnectionError):  # the client has left
                await self._application(*asgi)
        except asyncio.CancelledError:
            if exchange.response is None:
                error = HTTPException(503, "the server is stopping")
                await refusal(exchange.scope, error)(*asgi)
        finally:
            self._tasks.discard(task)
        if exchange.response is not None and exchange.is_complete:
            return exchange.response
        if request.transport is not None:
            request.transport.abort()
        return web.Response()  # aiohttp finds the connection closed, and sends nothing

    async def finish(self) -> None:
        """Waits for the requests in flight. From now on, an answer ends its connection."""
        self.is_stopping = True
        while self._tasks:
            await asyncio.wait(self._tasks)

    async def close(self, timeout: float) -> None:
        """Refuses the requests in flight, which stops their runs, and ends all connections."""
        self.is_stopping, connections = True, list[Any](self._server.connections)
        for task in self._tasks:
            task.cancel()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self.finish()
                await self._server.shutdown(timeout / 2)
                for connection in connections:  # the last bytes may still be on their way out
                    await asyncio.shield(connection.lost)
