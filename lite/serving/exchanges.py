"""What an ASGI application needs around it on Granian: an end to each request, and to all."""

import asyncio
import contextlib
from typing import Any

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from lite.serving.refusals import refusal
from lite.serving.transfers import STALL


class _Body:
    """Ends a body with its last byte. Granian would take one more trip between threads for that."""

    def __init__(self, scope: Scope, receive: Receive) -> None:
        headers = dict(scope["headers"])
        is_chunked = b"transfer-encoding" in headers
        self._left = -1 if is_chunked else int(headers.get(b"content-length", 0))
        self._receive, self._has_ended = receive, False
        # A client that waits for "100 Continue" sends nothing until the body is asked for.
        self.is_coming = self._left != 0 and b"expect" not in headers

    async def receive(self) -> Message:
        self.is_coming = False  # and it stays so if the application gives up waiting
        message = await self._receive()
        if self._has_ended:
            return await self._receive() if message["type"] == "http.request" else message
        self._left -= len(message.get("body", b""))
        self.is_coming = message.get("more_body", False) and self._left != 0
        self._has_ended = not self.is_coming
        return {**message, "more_body": self.is_coming}


class Exchanges:
    def __init__(self, application: ASGIApp) -> None:
        self._application, self._tasks = application, set[Any]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._application(scope, receive, send)
        body, has_answered = _Body(scope, receive), False

        def noting(message: Message) -> Any:
            nonlocal has_answered
            has_answered = True
            return send(message)

        self._tasks.add(task := asyncio.current_task())
        try:
            await self._application(scope, body.receive, noting)
            if body.is_coming:
                # Most clients read no answer until they have sent all. If the connection closed
                # now, they would see a broken pipe in place of the refusal.
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(STALL):
                        while body.is_coming:
                            await body.receive()
        except asyncio.CancelledError:
            if not has_answered:
                error = HTTPException(503, "the server is stopping", {"Connection": "close"})
                await refusal(scope, error)(scope, receive, send)
        finally:
            self._tasks.discard(task)

    def abort(self) -> None:
        """Refuses every request in flight, which stops its run."""
        for task in self._tasks:
            task.cancel()
