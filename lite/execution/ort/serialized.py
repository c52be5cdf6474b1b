"""A session of a provider that crashes when two threads are inside it, in any of its sessions."""

from collections.abc import Callable
from typing import Any

from lite.execution.ort.locks import Lock


class SerializedSession:
    _turn = Lock()
    _session: Any = None

    def __init__(self, open_session: Callable[[], Any]) -> None:
        with self._turn:
            self._session = open_session()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            with self._turn:
                return getattr(self._session, method)(*arguments)

        return call

    def __del__(self) -> None:
        with self._turn:
            self._session = None
