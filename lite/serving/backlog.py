"""The complete requests that one model has yet to answer, and the memory that they hold.

A request waits as the bytes that were sent. Decoding can make those thousands of times larger,
so it starts only while the decoded requests before it leave room.
"""

import contextlib
import threading
from collections.abc import Iterator


class Backlog:
    def __init__(self, room: int) -> None:
        self._room, self._change = room, threading.Condition()
        self._held: dict[object, int] = {}  # the decoded bytes of each place

    def __len__(self) -> int:
        return len(self._held)

    def __contains__(self, place: object) -> bool:
        return place in self._held

    @contextlib.contextmanager
    def place(self) -> Iterator[object]:
        with self._change:
            self._held[place := object()] = 0
        try:
            yield place
        finally:
            with self._change:
                self._room += self._held.pop(place)
                self._change.notify_all()

    @property
    def has_room(self) -> bool:
        return self._room > 0

    def await_room(self, place: object) -> bool:
        """Blocks the thread until there is room. It gives False if the request has left."""
        with self._change:
            self._change.wait_for(lambda: self.has_room or place not in self)
            return place in self

    def charge(self, place: object, size: int) -> None:
        with self._change:
            if place in self:
                self._held[place] += size
                self._room -= size
