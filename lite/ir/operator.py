"""An operator of the model's file. Each node names the one that it was made for, by position."""

from typing import Any, NamedTuple

from lite.errors import quoted
from lite.ir.dtypes import DType


class Operator(NamedTuple):
    type: str
    params: Any
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    output_dtype: DType | None = None
    name: str = ""
    position: int = 0  # among the operators of the file

    def __str__(self) -> str:
        return f"#{self.position} {self.type}" + (f" {quoted(self.name)}" if self.name else "")
