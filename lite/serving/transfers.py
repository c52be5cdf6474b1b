"""Bounds the memory of the bodies that are on their way in or out.

Such a body holds no place in a model's queue, so a slow client keeps nobody waiting. When the
bodies together pass their budget, the one that has held the most for the longest is cut off.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from starlette.exceptions import HTTPException

STALL = 30  # seconds without progress, after which a client is dropped
_LEAST = 2**18  # bytes that any transfer counts as, for the buffers of its connection


class Transfer:
    def __init__(self, owner: "Transfers", timer: asyncio.Timeout) -> None:
        self._owner, self._timer = owner, timer
        self.size, self.start, self.is_cut = 0, time.monotonic(), False

    def progress(self, size: int) -> None:
        """Says that a piece has moved, and that the body now holds `size` bytes."""
        if not self.is_cut and not self._timer.expired():
            self._timer.reschedule(asyncio.get_running_loop().time() + STALL)
            self._owner.resize(self, max(size, _LEAST))

    def cut(self) -> None:
        self.is_cut = True
        if not self._timer.expired():
            self._timer.reschedule(0)


class Transfers:
    """Shares a budget of bytes among the open transfers. Only the event loop's thread uses it."""

    def __init__(self, budget: int) -> None:
        self._free, self._open = budget, set[Transfer]()

    @contextlib.asynccontextmanager
    async def transfer(self, what: str) -> AsyncIterator[Transfer]:
        """Opens a transfer for the block, and raises an HTTP error if it stalls or is cut off."""
        try:
            async with asyncio.timeout(None) as timer:
                self._open.add(transfer := Transfer(self, timer))
                try:
                    transfer.progress(0)
                    yield transfer
                finally:
                    self._close(transfer)
        except TimeoutError:
            reason = f"{what} made no progress for {STALL} seconds"
            if transfer.is_cut:
                reason = f"{what} was the slowest when transfers had filled their memory"
            raise HTTPException(408, reason, {"Connection": "close"}) from None

    def resize(self, transfer: Transfer, size: int) -> None:
        self._free, transfer.size = self._free + transfer.size - size, size
        now = time.monotonic()
        while self._free < 0 and len(self._open) > 1:
            slowest = max(self._open, key=lambda t: t.size * (now - t.start))
            self._close(slowest)
            slowest.cut()

    def _close(self, transfer: Transfer) -> None:
        self._open.discard(transfer)
        self._free, transfer.size = self._free + transfer.size, 0
