"""Waits for a request's work, but only while its client is there and its deadline is ahead."""

import asyncio
import time
from concurrent.futures import Future
from typing import TypeVar

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive

Result = TypeVar("Result")


class Waiter:
    """Waits for one request's work, from the moment that its body is complete.

    A request that never waits pays for no timer.
    """

    def __init__(self, receive: Receive, timeout: float) -> None:
        self._receive, self._start = receive, time.monotonic()
        self._timeout, self._setter = timeout, "`timeout`"
        self._departure: asyncio.Task[None] | None = None

    def close(self) -> None:
        if self._departure is not None:
            self._departure.cancel()

    def shorten(self, timeout: float) -> None:
        """Applies a client's own timeout, if that is shorter than the server's."""
        if timeout < self._timeout:
            self._timeout, self._setter = timeout, 'its own "timeout"'

    async def _depart(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def result(self, work: Future[Result]) -> Result:
        """Gives the work's result, or cancels the work and raises the reason."""
        self._departure = self._departure or asyncio.create_task(self._depart())
        waited = asyncio.wrap_future(work)
        try:
            if (left := self._start + self._timeout - time.monotonic()) > 0:
                await asyncio.wait(
                    (waited, self._departure), timeout=left, return_when=asyncio.FIRST_COMPLETED
                )
            if waited.done():
                return waited.result()
        finally:
            work.cancel()
            waited.cancel()
        if self._departure.done():
            raise ClientDisconnect
        reason = f"the request was not done in {self._timeout:g} seconds, as {self._setter} demands"
        raise HTTPException(504, reason)
