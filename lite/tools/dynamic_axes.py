"""Names the axes that an export leaves open, on its inputs and on the outputs that follow them."""

import re
from collections.abc import Iterator, Mapping, Sequence

from lite.compilation import Compiler
from lite.compiler.emit import plain_shape
from lite.errors import InvalidInput, ShapeError, UnsupportedModel, no_such, quoted
from lite.frontends.graph import OperatorGraph
from lite.ir.graph import Graph
from lite.model import USUAL_SIZE
from lite.program import Shape

Sizes = Mapping[str, int]  # by symbol
Named = tuple[int | str | None, ...]  # None: open, and no symbol's size

_SYMBOL = r"[A-Za-z_][A-Za-z0-9_]*"
_LARGE = 4096


def _places(graph: OperatorGraph, item: str) -> tuple[str, list[tuple[int, int]]]:
    """Parses an item of `dynamic` into its symbol and its axes, as pairs of input and axis."""
    form = rf"({_SYMBOL})=(?:(.+):)?(-?[0-9]{{1,3}})"
    if not (match := re.fullmatch(form, "batch=0" if item == "batch" else item, re.S)):
        raise InvalidInput(f"`dynamic` is batch, NAME=AXIS or NAME=INPUT:AXIS, not {quoted(item)}")
    symbol, name, axis = match[1], match[2], int(match[3])
    names = [each.name for each in graph.inputs]
    if name is not None and name not in names:
        raise no_such("input", name, names)
    places = [
        (index, axis % len(each.shape))
        for index, each in enumerate(graph.inputs)
        if name in (None, each.name) and -len(each.shape) <= axis < len(each.shape)
    ]
    if not places:
        whose = "no input has" if name is None else f"the input {quoted(name)} has no"
        raise InvalidInput(f"`dynamic` names {symbol}, and {whose} axis {axis}")
    return symbol, places


class DynamicAxes:
    """Holds the named axes of an export.

    Each of `items` is `batch`, `NAME=AXIS` or `NAME=INPUT:AXIS`, or several of those with commas.
    """

    def __init__(self, graph: OperatorGraph, items: Sequence[str]) -> None:
        shapes: list[list[int | str | None]] = [list(each.shape) for each in graph.inputs]
        self._dumped: dict[str, int] = {}
        for item in (part for text in items for part in re.split(rf",\s*(?={_SYMBOL})", text)):
            symbol, places = _places(graph, item.strip())
            for index, axis in places:
                name, size = quoted(graph.inputs[index].name), graph.inputs[index].shape[axis]
                if shapes[index][axis] not in (size, symbol):
                    both = f"{shapes[index][axis]} and {symbol}"
                    raise InvalidInput(f"`dynamic` names axis {axis} of {name} both {both}")
                size = USUAL_SIZE if size is None else size  # a side of a decoded picture
                if self._dumped.setdefault(symbol, size) != size:
                    raise InvalidInput(
                        f"{symbol} cannot be both {self._dumped[symbol]} and, in {name}, {size}. "
                        f"Give `dynamic` the inputs that share it, as {symbol}=INPUT:{axis}"
                    )
                shapes[index][axis] = symbol
        self.inputs: list[Named] = list(map(tuple, shapes))

    def shapes(self, sizes: Sizes) -> list[Shape]:
        """Returns the inputs' shapes at these sizes. A symbol that has no size stays open."""
        return [tuple(sizes.get(n) if isinstance(n, str) else n for n in s) for s in self.inputs]

    def _trials(self) -> Iterator[Sizes]:
        """Yields sizes to try.

        Multiples suit strides, odd sizes show rounding, and ends show bounds.
        """
        yield {symbol: 2 * size for symbol, size in self._dumped.items()}
        for symbol, size in self._dumped.items():
            large = size * max(_LARGE // max(size, 1), 4)
            for other in sorted({1, size // 2, size + 1, 3 * size or 2, large} - {0, size}):
                yield {**self._dumped, symbol: other}

    def outputs(self, compiler: Compiler, lowered: Graph) -> list[Named]:
        """Returns the outputs' shapes with named axes, where `lowered` has the axes open.

        The lowering loses track of a size that a model computes with, so the shapes are those that
        it finds at other, known sizes. A symbol for which no other size fits is refused.
        """

        def output_shapes(sizes: Sizes) -> list[Shape]:
            return list(map(plain_shape, compiler.compile(self.shapes(sizes)).lowered.outputs))

        found, faults = [(self._dumped, output_shapes(self._dumped))], dict[str, Exception]()
        for sizes in map(dict, self._trials()):
            try:
                found.append((sizes, output_shapes(sizes)))
            except (ShapeError, UnsupportedModel) as fault:
                faults = {s: fault for s in sizes if sizes[s] != self._dumped[s]} | faults
        for symbol, size in self._dumped.items():
            if all(sizes[symbol] in (1, size) for sizes, _ in found):  # 1 would only broadcast
                raise UnsupportedModel(
                    f"its graph holds the size {size} of {symbol}, and no other fits: "
                    f"{' '.join(str(faults[symbol]).split())}"
                )
        symbols = {tuple(sizes[s] for sizes, _ in found): s for s in self._dumped}

        def named(output: int, axis: int) -> int | str | None:
            shapes = [each[output] for _, each in found]
            seen = tuple(shape[axis] if axis < len(shape) else None for shape in shapes)
            return seen[0] if len(set(seen)) == 1 else symbols.get(seen)  # type: ignore[arg-type]

        return [
            tuple(named(output, axis) if n is None else n for axis, n in enumerate(shape))
            for output, shape in enumerate(map(plain_shape, lowered.outputs))
        ]
