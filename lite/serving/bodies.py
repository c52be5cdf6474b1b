"""Reads a request's body, within a limit of size and one of time."""

import asyncio
import zlib

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from lite.errors import InvalidInput, quoted
from lite.inputs.arrays import TooLarge

STALL = 30  # seconds without a byte, after which a client loses its place


def require_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"the request has more than {limit:,} bytes")


async def read_body(request: Request, limit: int) -> bytes:
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip", "deflate"):
        raise HTTPException(415, f"the encoding must be gzip or deflate, not {quoted(encoding)}")
    pieces, size, has_more = list[bytes](), 0, True
    while has_more:
        try:
            async with asyncio.timeout(STALL):
                message = await request.receive()
        except TimeoutError:
            reason = f"no more of the request came for {STALL} seconds"
            raise HTTPException(408, reason, {"Connection": "close"}) from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        piece, has_more = message.get("body", b""), message.get("more_body", False)
        require_size(size := size + len(piece), limit)
        pieces.append(piece)
    body = b"".join(pieces)
    return body if encoding == "identity" else await asyncio.to_thread(_inflated, body, limit)


def _inflated(body: bytes, limit: int) -> bytes:
    stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # with either header
    try:
        data = stream.decompress(body, limit + 1)
    except zlib.error as error:
        raise InvalidInput(f"the request cannot be decompressed: {error}") from None
    if len(data) > limit:
        raise TooLarge(f"the request unpacks to more than {limit:,} bytes")
    if not stream.eof or stream.unused_data:
        raise InvalidInput("the compressed data does not end where the request does")
    return data
