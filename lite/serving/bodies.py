"""Receives a request's body within its limit, unpacks it, and sends an answer's."""

import zlib
from collections.abc import Mapping, Sequence

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from lite.errors import InvalidInput, quoted
from lite.inputs.room import TooLarge
from lite.serving import log
from lite.serving.transfers import Transfers

PIECE = 2**18  # bytes; a longer answer is sent no faster than its client reads


def _require_size(size: int, limit: int, verb: str = "has") -> None:
    if size > limit:
        raise TooLarge(f"the request {verb} more than {limit:,} bytes (`max_request_bytes`)")


def is_packed(request: Request) -> bool:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise HTTPException(415, f"the encoding must be gzip or deflate, not {quoted(encoding)}")
    return encoding != "identity"


async def received(request: Request, limit: int, transfers: Transfers) -> bytes:
    _require_size(int(request.headers.get("content-length", 0)), limit)
    body = bytearray()  # a list of pieces would cost a hundred bytes for each one-byte piece
    async with transfers.transfer("the request") as transfer:
        while (message := await request.receive())["type"] != "http.disconnect":
            piece: bytes = message.get("body", b"")
            _require_size(len(body) + len(piece), limit)
            if not message.get("more_body"):
                return b"".join([body, piece]) if body else piece
            body += piece
            transfer.progress(len(body))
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


class LongResponse(Response):
    """An answer of many parts. One whose client is cut off ends short of its stated length."""

    def __init__(
        self, parts: Sequence[bytes], headers: Mapping[str, str], transfers: Transfers
    ) -> None:
        self._parts, self._size, self._transfers = parts, sum(map(len, parts)), transfers
        super().__init__(headers={**headers, "Content-Length": str(self._size)})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        try:
            async with self._transfers.transfer("the answer") as transfer:
                for part in self._parts:
                    for start in range(0, len(part), PIECE):
                        transfer.progress(self._size)
                        piece = part[start : start + PIECE]
                        await send({"type": "http.response.body", "body": piece, "more_body": True})
                await send({"type": "http.response.body"})
        except HTTPException as error:
            log.failure(scope, error.status_code, error.detail)
