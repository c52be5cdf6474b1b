"""Sums the channels or the items of an image before its sliding windows are gathered, not after.

    Sum(Patches(x)) over the channels  ->  Patches(Sum(x))

Overlapping windows hold each pixel many times, so this order adds and copies far less. It is
right because the padding is zero, and so is a sum or a mean of zeros.
"""

import math

from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir import windows
from lite.ir.graph import operands
from lite.ir.protos import Node
from lite.ir.rewriter import Rewriter, constants
from lite.ir.value import FLOAT


class WindowSums(Rewriter):
    needs = (windows.PATCHES,)

    def visit(self, node: Node) -> None:
        if node.op not in ("ReduceSum", "ReduceMean"):
            return
        (x, *rest), y = operands(node), node.outputs[0]
        gathering, known = self.source(x, windows.PATCHES), constants(rest)
        if not (gathering and known and y.dtype == FLOAT) or self.has_data_dependent_shape(x):
            return
        image, axes = operands(gathering)[0], known[0].tolist()
        kernel, geometry = gathering.attributes["kernel"], gathering.attributes["geometry"]
        overlaps = math.prod(kernel) > math.prod(geometry.strides)
        if overlaps and set(axes) <= {0, 1} and self.is_nonempty(image):
            reduced = m.reduce(node.op.removeprefix("Reduce"), image, axes)
            self.replace(y, lambda: a.reshape(windows.patches(reduced, kernel, geometry), y.shape))
