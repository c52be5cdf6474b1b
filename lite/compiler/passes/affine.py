"""Moves the scales and shifts that follow a convolution into its layer."""

from collections.abc import Callable

import numpy as np

from lite.compiler.cpu import blocks
from lite.compiler.layers import Layer, Role, is_image
from lite.ir.dtypes import Array
from lite.ir.graph import Graph, operands
from lite.ir.origin import Origin
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Rewriter, constants
from lite.ir.value import Value

# These nodes keep an image blocked, as a rule.
_KEEP_BLOCKS = blocks.ELEMENTWISE | set(
    """AveragePool BatchNormalization Concat DepthToSpace Gather GlobalAveragePool MaxPool
    ReduceMean Reshape Resize Slice Split lite:PRelu""".split()
)


class LayerFusion(Rewriter):
    """Serves as the base of the passes that move a node into the layer before it.

    A layer takes in only the sole reader of its result. It keeps its own origin, so a profile has
    the time of the whole group under the convolution.
    """

    needs = ("Conv", "ConvTranspose", Layer.OP)

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._layers: dict[str, tuple[Layer, Origin]] = {}
        self._blocks = blocks.are_used(context)
        self.likely_blocked: set[str] = set()  # the images that `blocking` is expected to take

    def visit(self, node: Node) -> None:
        y, inputs = node.outputs[0], operands(node)
        if not is_image(y):
            return
        if layer := Layer.of(node):
            is_blocked = self._blocks and blocks.takes(layer, self.target)
            is_blocked &= layer.role != Role.RESIZE or layer.x.name in self.likely_blocked
            self._layers[y.name] = layer, node.origin
        else:
            is_blocked = node.op in _KEEP_BLOCKS and any(
                x.name in self.likely_blocked for x in inputs
            )
        if is_blocked:
            self.likely_blocked.update(value.name for value in node.outputs)
        if fused := self.fused(node, inputs):
            self._layers[y.name] = fused, self.b.origin
            self.replace(y, fused.add)

    def fused(self, node: Node, inputs: list[Value]) -> Layer | None:
        """Returns a layer that makes the node's result, if this pass has a rule for the node."""
        raise NotImplementedError

    def extended(self, x: Value, rule: Callable[[Layer], Layer | None]) -> Layer | None:
        """Applies a rule to the layer that makes `x`, if nothing else reads that."""
        layer, origin = self._layers.get(x.name, (None, self.b.origin))
        if layer and self.uses[x.name] == 1 and (made := rule(layer)):
            self.b.origin = origin
            return made
        return None

    def identity(self, x: Value) -> Layer | None:
        """Starts a layer without a convolution, if a blocked kernel will be there for it."""
        is_blocked = x.name in self.likely_blocked and blocks.fills_blocks(x.shape, self.target)
        return Layer.by_channel(x) if is_blocked else None


class Affine(LayerFusion):
    def fused(self, node: Node, inputs: list[Value]) -> Layer | None:
        if node.op not in ("Add", "Sub", "Mul", "Div", "BatchNormalization"):
            return None
        place = int(inputs[0].const is not None and node.op != "BatchNormalization")
        x, others = inputs[place], inputs[:place] + inputs[place + 1 :]
        if x.shape != node.outputs[0].shape or not (found := _affine(node, place, others)):
            return None
        if layer := self.extended(x, lambda layer: layer.rescaled(*found)):
            return layer
        layer = self.identity(x) if any(other.scalar is None for other in others) else None
        return layer and layer.rescaled(*found)


def _affine(
    node: Node, place: int, others: list[Value]
) -> tuple[Array | None, Array | None] | None:
    """Reads a node as a finite scale and shift, by channel, of its operand at `place`."""
    channels = int(node.outputs[0].shape[1])
    known = constants(others)
    if not known:
        return None
    scale = shift = None
    with np.errstate(all="ignore"):
        if node.op == "BatchNormalization":
            weight, bias, mean, variance = known
            scale = weight / np.sqrt(variance + np.float32(node.attributes["epsilon"]))
            shift = bias - mean * scale
        elif known[0].size == 1 or known[0].shape in ((channels, 1, 1), (1, channels, 1, 1)):
            vector = np.broadcast_to(known[0].ravel(), channels)
            match node.op, place:
                case "Add", _:
                    shift = vector
                case "Mul", _:
                    scale = vector
                case "Sub", 0:
                    shift = -vector
                case "Div", 0:
                    scale = 1 / vector
    found = [part for part in (scale, shift) if part is not None]
    return (scale, shift) if found and np.isfinite(found).all() else None
