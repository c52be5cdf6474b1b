"""Makes a layer of each resize of an image, so that it stays blocked and takes in what follows it.

A model may spell a nearest resize as repeats, which reach this pass as

    (N, C, H, W) -> Reshape (N, C, H, 1, W) -> Expand (N, C, H, 2, W) -> Reshape (N, C, 2H, W)

and likewise for the columns, or for both at once.
"""

from lite.compiler.cpu import blocks
from lite.compiler.layers import Layer, Role, is_image
from lite.ir.graph import operands
from lite.ir.protos import Node
from lite.ir.rewriter import Rewriter
from lite.ir.value import Sizes, Value

_NEAREST = {
    "mode": "nearest",
    "coordinate_transformation_mode": "asymmetric",
    "nearest_mode": "floor",
}
# For each way to repeat: the axes of the rows and of the columns, and the axes of their copies.
_Repeat = tuple[tuple[int, int], tuple[int | None, int | None]]
_REPEATS: dict[int, list[_Repeat]] = {
    5: [((2, 4), (3, None)), ((2, 3), (None, 4))],
    6: [((2, 4), (3, 5))],
}


class Resizes(Rewriter):
    needs = ("Resize", "Expand")

    def visit(self, node: Node) -> None:
        y = node.outputs[0]
        if node.op not in ("Resize", "Reshape") or not is_image(y):
            return
        if not blocks.fills_blocks(y.shape, self.target) or self.has_data_dependent_shape(y):
            return
        x, settings = operands(node)[0], dict(node.attributes)
        source = x if node.op == "Resize" else self._repeated(x, y.shape)
        if source is not None:
            layer = Layer.by_channel(source, Role.RESIZE, **settings if source is x else _NEAREST)
            self.replace(y, layer.changed(shape=y.shape).add)

    def _repeated(self, x: Value, shape: Sizes) -> Value | None:
        """Finds the image whose repeated pixels `x` holds, if `x` is read with this shape."""
        expand = self.source(x, "Expand")
        reshape = expand and self.source(operands(expand)[0], "Reshape")
        if reshape is None:
            return None
        narrow, before = reshape.outputs[0].shape, operands(reshape)[0]
        for axes, copies in _REPEATS.get(x.rank, []) if len(narrow) == x.rank else []:
            small = (*narrow[:2], *(narrow[axis] for axis in axes))
            counts = [1 if axis is None else x.shape[axis] for axis in copies]
            only_copies = all(n == (1 if i in copies else x.shape[i]) for i, n in enumerate(narrow))
            factors = list(map(self.factor, small[2:], shape[2:]))
            if only_copies and small[:2] == shape[:2] and factors == counts and all(factors):
                return before if before.shape == small else self._repeated(before, small)
        return None
