"""Tracks the complete requests that one model has yet to answer, and the memory that they hold.

A request waits as the bytes that were sent. Decoding can make those thousands of times larger,
so it starts only while the decoded requests before it leave room.
"""

import threading


class Backlog:
    def __init__(self, room: int) -> None:
        self._room, self._lock = room, threading.Lock()
        self._change = threading.Condition(self._lock)
        self._held: dict[object, int] = {}  # the decoded bytes of each request

    def __len__(self) -> int:
        return len(self._held)

    def __contains__(self, request: object) -> bool:
        return request in self._held

    def enter(self, request: object) -> None:
        self._held[request] = 0

    def leave(self, request: object) -> None:
        with self._lock:
            was_full, self._room = self._room <= 0, self._room + self._held.pop(request)
            if was_full:
                self._change.notify_all()

    @property
    def has_room(self) -> bool:
        return self._room > 0

    def await_room(self, request: object) -> bool:
        """Blocks the thread until there is room. Returns False if the request has left."""
        with self._lock:
            self._change.wait_for(lambda: self.has_room or request not in self)
            return request in self

    def charge(self, request: object, size: int) -> None:
        with self._lock:
            if request in self._held:
                self._held[request] += size
                self._room -= size
