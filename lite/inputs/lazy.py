"""Provides samples that stay in their files until they are asked for."""

from collections.abc import Callable, Sequence
from typing import Any

from lite.ir.dtypes import Array


class Files(Sequence[dict[str, Array]]):
    def __init__(self, paths: list[str], read: Callable[[str], dict[str, Array]]) -> None:
        self.paths, self._read = paths, read

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        return self._read(self.paths[index])
