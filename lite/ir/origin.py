"""Records what the compiler knows of the operator that a node was made for."""

from typing import NamedTuple

from lite.errors import quoted


class Origin(NamedTuple):
    """An origin names an operator of the model's file, in messages and in profiles."""

    position: int = 0  # among the operators of the file
    type: str = ""
    name: str = ""
    is_layer: bool = False  # Its products are of activations and weights, and not of coordinates.
    is_quantized: bool = False  # It rounds to integers, so every bit of its arithmetic counts.

    def __str__(self) -> str:
        return f"#{self.position} {self.type}" + (f" {quoted(self.name)}" if self.name else "")
