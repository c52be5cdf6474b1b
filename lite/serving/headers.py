"""uvicorn's fast HTTP parser, with the limit on headers that only its slow one has."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_LIMIT = 2**16  # bytes


class BoundedHeaders(HttpToolsProtocol):
    _head: int | None = 0  # bytes so far, or None in a body

    def data_received(self, data: bytes) -> None:
        if self._head is not None:
            self._head += len(data)
        super().data_received(data)
        if self._head is not None and self._head > _LIMIT and not self.transport.is_closing():
            self.send_400_response(f"The headers have more than {_LIMIT:,} bytes.")

    def on_headers_complete(self) -> None:
        self._head = None
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._head = 0
        super().on_message_complete()
