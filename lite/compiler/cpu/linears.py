"""Computes large linear layers as pointwise convolutions, whose blocked kernel beats Gemm's.

Rows of C numbers become an image of shape (1, C, rows, 1), and stay one until a node needs rows.
Attention's heads are cut from that image and joined into it, in the same copy that turns it.

For example, `Gemm(Gelu(Gemm(x)))` on 128 rows of 768 numbers becomes one transpose to the shape
(1, 768, 128, 1), then `Conv(Gelu(Conv(image)))`, and one transpose back. Later passes
give both convolutions to the kernels, with the Gelu as the first one's activation.
"""

import itertools

from lite.ir import activations
from lite.ir import arrays as a
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import Context, Rewriter, constants
from lite.ir.value import FLOAT, Size, Value

# Below these, turning the rows costs more than the kernel gains.
_LEAST_COLUMNS, _LEAST_WEIGHTS = 64, 100_000
_FEW_ROWS, _LEAST_WEIGHTS_FOR_FEW = 32, 4_000_000
_ELEMENTWISE = {"Add", "Mul", "Gelu", "Relu", "Sigmoid", "Tanh", "Erf", "LeakyRelu", "HardSigmoid"}
_ELEMENTWISE |= {"Clip", "HardSwish", activations.LOGISTIC, activations.SILU}


class Linears(Rewriter):
    needs = ("Gemm",)

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._images: dict[str, Value] = {}  # of the values that are made as images
        self._turned: dict[str, Value] = {}  # of the others that a node reads as images

    def visit(self, node: Node) -> None:
        y, inputs = node.outputs[0], operands(node)
        if node.op == "Gemm":
            self._product(node, *inputs)
        elif node.op == "Transpose":
            self._heads(y)
        elif not any(x.name in self._images for x in inputs):
            return
        elif node.op == "Reshape" and y.shape[-1:] == inputs[0].shape[-1:]:
            self._define(node, self._images[inputs[0].name])
        elif node.op in _ELEMENTWISE:
            self._elementwise(node, inputs)

    def _elementwise(self, node: Node, inputs: list[Value]) -> None:
        (y,) = node.outputs
        like = next(self._images[x.name] for x in inputs if x.name in self._images)
        if any(x.shape != y.shape for x in inputs if x.name in self._images):
            return
        images = []
        for x in inputs:
            if x.scalar is not None:
                images.append(a.reshape(x, ()))
            elif x.const is not None and x.shape[-1] == x.const.size == y.shape[-1]:
                images.append(a.along(x, 1, 4))
            elif x.shape == y.shape:
                images.append(a.reshape(self._image(x, like.shape[2]), like.shape))
            else:
                return
        self._define(node, self.b.op(node.op, *images, shape=like.shape, **node.attributes))

    def _define(self, node: Node, image: Value) -> None:
        (y,) = node.outputs
        if not self.has_data_dependent_shape(y):
            self._images[y.name] = image
            self.replace(y, lambda: a.reshape(a.transpose(image, 0, 2, 3, 1), y.shape))

    def _image(self, x: Value, rows: Size) -> Value:
        view, columns = x.view, x.shape[-1]
        if view and view.in_order and view.base.shape[-1:] == (columns,):
            x = view.base
        if x.name in self._images:
            return self._images[x.name]
        if x.name not in self._turned:
            source, heads = _joined_heads(x) or (x, 1)
            split = a.reshape(source, (heads, rows, 1, columns // heads))
            turned = self.b.op("Transpose", split, perm=(0, 3, 1, 2))
            self._turned[x.name] = a.reshape(turned, (1, columns, rows, 1))
        return self._turned[x.name]

    def _product(self, node: Node, x: Value, *rest: Value) -> None:
        known, rows = constants(rest), x.shape[0]
        if known is None or node.attributes["transA"] or x.dtype != FLOAT or x.const is not None:
            return
        weight = known[0] if node.attributes["transB"] else known[0].T
        if not self.is_nonempty(x):  # a convolution refuses an empty image
            return
        few = isinstance(rows, int) and rows < _FEW_ROWS
        least = _LEAST_WEIGHTS_FOR_FEW if few else _LEAST_WEIGHTS
        if min(weight.shape) < _LEAST_COLUMNS or weight.size < least:
            return
        if x.shape[1] == weight.shape[1] and all(
            c.shape[-1] == c.size == len(weight) for c in known[1:]
        ):
            arrays = [weight[:, :, None, None], *(bias.ravel() for bias in known[1:])]
            image = self._image(x, rows)
            shape = (1, len(weight), *image.shape[2:])
            self._define(node, self.b.op("Conv", image, *arrays, shape=shape))

    def _heads(self, y: Value) -> None:
        """Makes `y` straight from the image, if it is (heads, rows, depth) or (columns, rows)."""
        if not y.view or y.view.axes is None or y.view.base.name not in self._images:
            return
        image, last = self._images[y.view.base.name], y.view.base.rank - 1
        factors = [factor for axis in y.view.axes for factor in axis]
        heads = _heads_before_rows([(place, size, place[0] == last) for place, size in factors])
        if heads is None or self.has_data_dependent_shape(y):
            return
        _, columns, rows, _ = image.shape
        if heads != columns:
            split = a.reshape(image, (heads, columns // heads, rows, 1))
            image = self.b.op("Transpose", split, perm=(0, 2, 3, 1))
        self.replace(y, lambda: a.reshape(image, y.shape))


def _joined_heads(x: Value) -> tuple[Value, int] | None:
    """Returns the base of `x` and its number of heads, if that base is (heads, rows, depth)."""
    if not x.view or x.view.axes is None:
        return None
    *lead, last = x.view.axes
    factors = [(*factor, False) for axis in lead for factor in axis]
    factors += [(*factor, True) for factor in last]
    # Number the factors as they lie in `x`, and list them as they lie in its base.
    by_base = sorted(enumerate(factors), key=lambda pair: pair[1][0])
    heads = _heads_before_rows([((i,), size, column) for i, (_, size, column) in by_base])
    return None if heads is None or heads == x.shape[-1] else (x.view.base, heads)


def _heads_before_rows(factors: list[tuple[tuple[int, ...], Size, bool]]) -> int | None:
    """Returns the number of heads, or None unless the factors form (heads, rows, depth).

    A matrix of rows and columns has been split into factors, and these have been reordered. Each
    comes with its place in the matrix, its size, and whether it is a part of the columns. They
    fit if only the leading parts of the columns have moved, and stand before the rows.
    """
    runs = [(key, list(run)) for key, run in itertools.groupby(factors, key=lambda f: f[2])]
    if [key for key, _ in runs] not in ([True, False], [True, False, True]):
        return None
    places = [place for place, _, _ in sorted(factors, key=lambda factor: factor[2])]
    heads = a.product(size for _, size, _ in runs[0][1])
    return heads if places == sorted(places) and isinstance(heads, int) else None
