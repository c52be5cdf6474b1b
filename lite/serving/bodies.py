"""Receives a request's body within its limit, unpacks it, and sends an answer's."""

import asyncio
import zlib
from collections.abc import Callable, Mapping, Sequence

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from lite.errors import InvalidInput, quoted
from lite.inputs.room import TooLarge
from lite.serving.refusals import refusal
from lite.serving.transfers import Transfers

_PIECE = 2**18  # bytes; a longer answer is sent no faster than its client reads
HAS_ARRIVED = "lite.has_arrived"  # in a scope, it says that the body needs no waiting for


def _require_size(size: int, limit: int, verb: str = "has") -> None:
    if size > limit:
        raise TooLarge(f"the request {verb} more than {limit:,} bytes (`max_request_bytes`)")


def check_headers(headers: Mapping[bytes, bytes], limit: int) -> bool:
    """Refuses what it can before the body comes, and tells whether the body is compressed."""
    encoding = headers.get(b"content-encoding", b"identity").decode("latin-1").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise HTTPException(415, f"the encoding must be gzip or deflate, not {quoted(encoding)}")
    _require_size(int(headers.get(b"content-length", 0)), limit)
    return encoding != "identity"


async def received(scope: Scope, receive: Receive, limit: int, transfers: Transfers) -> bytes:
    if scope.get(HAS_ARRIVED):
        return await _collected(receive, limit, lambda size: None)
    async with transfers.transfer("the request") as transfer:
        return await _collected(receive, limit, transfer.progress)


async def _collected(receive: Receive, limit: int, on_piece: Callable[[int], None]) -> bytes:
    body = bytearray()  # a list of pieces would cost a hundred bytes for each one-byte piece
    while (message := await receive())["type"] != "http.disconnect":
        piece: bytes = message.get("body", b"")
        _require_size(len(body) + len(piece), limit)
        if not message.get("more_body"):
            return b"".join([body, piece]) if body else piece
        body += piece
        on_piece(len(body))
    raise ClientDisconnect


def unpacked(body: bytes, limit: int) -> bytes:
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with either header
    try:
        data = stream.decompress(body, limit + 1)
    except zlib.error as error:
        raise InvalidInput(f"the request cannot be decompressed: {error}") from None
    _require_size(len(data), limit, "unpacks to")
    if not stream.eof or stream.unused_data:
        raise InvalidInput("the compressed data does not end where the request does")
    return data


class Answer(Response):
    """Sends a body of several parts.

    If the client is cut off, it ends short of its stated length.
    """

    def __init__(
        self,
        parts: Sequence[bytes | bytearray],
        headers: list[tuple[bytes, bytes]],
        transfers: Transfers,
    ) -> None:
        self._parts, self._size, self._transfers = parts, sum(map(len, parts)), transfers
        self.status_code = 200
        self.raw_headers = [*headers, (b"content-length", b"%d" % self._size)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            if self._size <= _PIECE:
                return await send({"type": "http.response.body", "body": b"".join(self._parts)})
            async with self._transfers.transfer("the answer") as transfer:
                for part in self._parts:
                    for start in range(0, len(part), _PIECE):
                        transfer.progress(self._size)
                        piece = bytes(part[start : start + _PIECE])
                        await send({"type": "http.response.body", "body": piece, "more_body": True})
                        await asyncio.sleep(0)  # a fast reader would never let others have a turn
                await send({"type": "http.response.body"})
        except (HTTPException, OSError) as error:
            cause = error if isinstance(error, HTTPException) else ClientDisconnect()
            self.status_code = refusal(scope, cause).status_code
