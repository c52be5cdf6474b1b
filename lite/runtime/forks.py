"""What a forked child must do with the objects that it inherits."""

import os
import weakref
from typing import Protocol


class Inherited(Protocol):
    def _after_fork(self) -> None: ...


_watched: "weakref.WeakSet[Inherited]" = weakref.WeakSet()
watch = _watched.add


def _in_child() -> None:
    for item in list(_watched):
        item._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_child)
