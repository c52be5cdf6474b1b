"""Gives `MatMul(Softmax(MatMul(q, k) * scale + mask), v)` to ONNX Runtime's fused attention.

Those operators take (batch, tokens, heads * width), and cut and join the heads themselves. So the
transposes around the products go too. Self-attention also takes in its three linear layers.

With unknown sizes, the sum with the mask has sizes of its own, since a mask could enlarge the
scores. The pass takes them for those of the scores. It replaces only a later value whose stated
shape has none of them: the reshape that gave it that shape would have failed for such a mask.
"""

import collections
import functools
from typing import Any, NamedTuple

import numpy as np

from lite.compiler.formulas import Matcher, Product
from lite.compiler.gpu.linear_layers import linear_behind
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.graph import Graph, operands
from lite.ir.protos import CONTRIB, Node
from lite.ir.rewriter import Context, Lazy
from lite.ir.value import FLOAT, Size, Sizes, Value

_HEADS_FIRST, _KEYS_LAST = (0, 2, 1, 3), (0, 2, 3, 1)
_WIDEST_HEAD, _LARGEST_BATCH = 256, 65535  # The batch is an axis of the kernels' grids.
_LOWEST_HALF = float(np.finfo("float16").min)


class Heads(NamedTuple):
    x: Value  # (batch, tokens, heads, width)
    scale: float


class Chain(NamedTuple):
    """Describes a value on the way from the first product to the joined heads."""

    queries: Value
    keys: Value
    scale: float
    mask: Value | None = None  # It broadcasts to (batch, heads, queries, keys).
    has_softmax: bool = False
    result: Lazy[Value] | None = None  # It is there after the second product.
    is_joined: bool = False  # The heads are side by side again.
    measured: tuple[Value, ...] = ()  # the sizes that were read off values of the chain

    @property
    def batch(self) -> Sizes:
        return self.queries.shape[0], self.queries.shape[2]


class FusedAttention(Matcher):
    needs = ("Softmax",)

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        self._chains: dict[str, Chain] = {}  # of the values that have one reader
        self._taken_for: dict[Value, Size] = {}  # what each measured size is taken for

    def visit(self, node: Node) -> None:
        y, inputs = node.outputs[0], operands(node)
        place = next((i for i, x in enumerate(inputs) if x.name in self._chains), None)
        if y.dtype != FLOAT:
            return
        chain = None if place is None else self._step(node, place)
        chain = chain or (self._start(y, *inputs) if node.op == "MatMul" else None)
        if chain and self.uses[y.name] == 1:
            self._chains[y.name] = chain
        if (
            chain
            and chain.result
            and not self._terms(*y.shape, as_stated=True)[1].keys() & set(chain.measured)
        ):
            for size in chain.measured:
                self.replace(size, functools.partial(self.b.size, self._taken_for[size]))
            self.replace(y, functools.partial(_as_value, chain.result, chain, y.shape))

    def _start(self, y: Value, first: Value, second: Value) -> Chain | None:
        queries, keys = self._heads(first, False), self._heads(second, True)
        if not (queries and keys and self._agree(queries.x, keys.x, 0, 2, 3)):
            return None
        chain = Chain(queries.x, keys.x, queries.scale * keys.scale)
        return self._product(chain, y, first, second)

    def _step(self, node: Node, place: int) -> Chain | None:
        (y, *_), inputs = node.outputs, operands(node)
        x, chain = inputs[place], self._chains[inputs[place].name]
        if node.op == "Reshape":
            keeps = chain.is_joined or self._keeps_matrices(x, y)
            return chain if keeps and not self.has_data_dependent_shape(y) else None
        if chain.result:
            joins = tuple(node.attributes.get("perm", ())) == _HEADS_FIRST and not chain.is_joined
            return (
                chain._replace(is_joined=True)
                if joins and self._same(x.shape[:2], chain.batch)
                else None
            )
        if chain.has_softmax:
            return self._mixed(chain, node) if node.op == "MatMul" and place == 0 else None
        if node.op == "Softmax":
            return (
                chain._replace(has_softmax=True) if node.attributes["axis"] == y.rank - 1 else None
            )
        if chain.mask is not None:
            return None
        if node.op == "Add":
            return self._masked(chain, y, x, inputs[1 - place])
        match self.product(y, 1):
            case Product(number, [(inner, 1)]) if inner.name == x.name and x.shape == y.shape:
                return chain._replace(scale=chain.scale * number)
        return None

    def _masked(self, chain: Chain, y: Value, scores: Value, mask: Value) -> Chain | None:
        has_heads = self._same(scores.shape[:-2], chain.batch)
        if y.rank != scores.rank or not (has_heads or a.product(mask.shape[:-2]) == 1):
            return None
        wide = a.reshape(mask, (1, 1, 1, 1, *mask.shape)[-4:])
        return self._shaped(chain._replace(mask=wide), y, scores.shape)

    def _mixed(self, chain: Chain, node: Node) -> Chain | None:
        shares, second = operands(node)
        values, (batch, _, heads, width) = self._heads(second, False), chain.queries.shape
        if not (values and values.scale == 1 and self._agree(chain.keys, values.x, 0, 1, 2, 3)):
            return None
        fits = isinstance(heads, int) and isinstance(width, int) and width <= _WIDEST_HEAD
        fits &= not (isinstance(batch, int) and batch > _LARGEST_BATCH) and chain.scale > 0
        if not (fits and self.is_nonempty(chain.queries) and self.is_nonempty(chain.keys)):
            return None
        result = Lazy(self.b, functools.partial(self._fused, chain, values.x))
        return self._product(chain._replace(result=result), node.outputs[0], shares, second)

    def _fused(self, chain: Chain, values: Value) -> Value:
        """Returns the result as (batch, tokens, heads * width)."""
        parts, (batch, tokens, heads, width) = (
            (chain.queries, chain.keys, values),
            chain.queries.shape,
        )
        shape, mask = (batch, tokens, heads * width), chain.mask
        settings: dict[str, Any] = {"num_heads": heads, "scale": float(chain.scale), "shape": shape}
        if mask is not None:
            if self.settings.precision == "float16":  # A row of infinities would give NaN.
                mask = m.maximum(mask, _LOWEST_HALF)
            lead = [
                1 if n == 1 else whole for n, whole in zip(mask.shape, chain.batch, strict=False)
            ]
            mask = a.expand(mask, (*lead, tokens, chain.keys.shape[1]))
        layers = [found for x in parts if (found := linear_behind(self, x))]
        alike = {(each.x.name, each.bias.shape) for each in layers}
        if (
            len(layers) == 3
            and alike == {(layers[0].x.name, shape[2:])}
            and self._agree(chain.queries, values, 1)
        ):
            x = a.reshape(layers[0].x, (batch, tokens, layers[0].x.shape[-1]))
            weights = [each.weight for each in layers]
            packed = self.b.const(np.concatenate(weights, 1))
            bias = np.concatenate([each.bias for each in layers])
            return self.b.op(f"{CONTRIB}:Attention", x, packed, bias, None, None, mask, **settings)
        rows = [a.reshape(x, (*x.shape[:2], heads * width)) for x in parts]
        return self.b.op(f"{CONTRIB}:MultiHeadAttention", *rows, None, None, mask, **settings)

    def _heads(self, x: Value, is_swapped: bool) -> Heads | None:
        """Finds what the matrices of `x` were cut from. `is_swapped` has its tokens as columns."""
        match self.product(x):
            case Product(number, [(inner, 1)]) if inner.name != x.name and inner.shape == x.shape:
                found = self._heads(inner, is_swapped)
                return found and found._replace(scale=found.scale * number)
        if (node := self.source(x, "Reshape", "Transpose")) is None:
            return None
        inner, order = operands(node)[0], tuple(node.attributes.get("perm", ()))
        if order == (_KEYS_LAST if is_swapped else _HEADS_FIRST):
            return Heads(inner, 1)
        if order == (*range(x.rank - 2), x.rank - 1, x.rank - 2):
            return self._heads(inner, not is_swapped)
        return (
            self._heads(inner, is_swapped) if not order and self._keeps_matrices(inner, x) else None
        )

    def _product(self, chain: Chain, y: Value, first: Value, second: Value) -> Chain | None:
        if not self._same(first.shape[:-2], second.shape[:-2]):
            return None
        return self._shaped(chain, y, (*first.shape[:-1], second.shape[-1]))

    def _shaped(self, chain: Chain, y: Value, shape: Sizes) -> Chain | None:
        """Takes the sizes that a run reads off `y` for those of `shape`, as the others must be."""
        for size, wanted in zip(y.shape, shape, strict=True):
            if isinstance(size, Value) and self.is_measured_from(size, y):
                self._taken_for[size] = wanted
                chain = chain._replace(measured=(*chain.measured, size))
        return chain if self._same(y.shape, shape) else None

    def _keeps_matrices(self, x: Value, y: Value) -> bool:
        return min(x.rank, y.rank) >= 2 and self._same(x.shape[-2:], y.shape[-2:])

    def _agree(self, x: Value, y: Value, *axes: int) -> bool:
        return self._same(*([value.shape[axis] for axis in axes] for value in (x, y)))

    def _same(self, first: "Sizes | list[Size]", second: "Sizes | list[Size]") -> bool:
        return list(map(self._terms, first)) == list(map(self._terms, second))

    def _terms(self, *sizes: Size, as_stated: bool = False) -> tuple[int, dict[Value, int]]:
        """Writes a product of sizes as a number and the powers of unknown sizes."""
        number, unknown, left = 1, collections.Counter[Value](), list(sizes)
        while left:
            size = left.pop()
            if isinstance(size, int) or size.const is not None:
                number *= int(size)
            elif size in self._taken_for and not as_stated:
                left.append(self._taken_for[size])
            elif node := self.source(size, "Mul"):
                left += operands(node)
            else:
                unknown[size] += 1
        return number, unknown


def _as_value(result: Lazy[Value], chain: Chain, shape: Sizes) -> Value:
    joined = a.reshape(result(), chain.queries.shape)
    return a.reshape(joined if chain.is_joined else a.transpose(joined, *_HEADS_FIRST), shape)
