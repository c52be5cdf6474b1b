"""Recognises formulas that old exporters and hand-written code spell out.

    x * clip(x + 3, 0, 6) / 6                   ->  HardSwish(x)
    x * (1 + erf(x / sqrt 2)) / 2, or by tanh   ->  Gelu(x)
    x / (1 + exp(-k x))                         ->  Silu(x)
    1 / (1 + exp(-x))                           ->  Logistic(x)
    max(x, k x)                                 ->  LeakyRelu(x)
    relu(x) + slopes * min(x, 0)                ->  PRelu(x)
    exp(x - max x) / sum(exp(x - max x))        ->  Softmax(x)
    (x - mean x) / sqrt(variance x + eps)       ->  LayerNormalization(x)

Factors may come in any order, among others.
"""

import math
from collections.abc import Callable

import numpy as np

from lite.compiler.formulas import Matcher, Mean, Product, close
from lite.ir import activations
from lite.ir import arrays as a
from lite.ir import maths as m
from lite.ir.graph import Graph, operands
from lite.ir.protos import Node
from lite.ir.rewriter import Context
from lite.ir.value import FLOAT, Value

_TANH_GELU = (0, math.sqrt(2 / math.pi), 0, math.sqrt(2 / math.pi) * 0.044715)

Found = tuple[Value, Product] | None  # a recognised part, and the factors that remain


class Fusion(Matcher):
    needs = ("Mul", "Div", "Reciprocal", "MatMul", "Transpose")

    def __init__(self, graph: Graph, context: Context) -> None:
        super().__init__(graph, context)
        # Layer norms that can still take a bias, with their input and first axis.
        self._norms: dict[str, tuple[Callable[[Value | None], Value], Value, int]] = {}
        self._shuffled: dict[str, Value] = {}  # the results of pixel shuffles, with four axes

    def visit(self, node: Node) -> None:
        y = node.outputs[0]
        if y.dtype != FLOAT or y.rank == 0 or node.origin.is_quantized:
            return
        made = None
        if node.op in ("Mul", "Div", "Reciprocal", "Clip"):
            made = self._factored(y)
        elif node.op == "Max":
            made = self._leaky(*operands(node))
        elif node.op == "Add":
            pairs = operands(node), operands(node)[::-1]
            found = (rule(*pair) for rule in (self._biased, self._prelu) for pair in pairs)
            made = next(filter(None, found), None)
        elif node.op == "MatMul":
            made = self._shared_weight(*operands(node))
        elif node.op == "Transpose":
            made = self._depth_to_space(node, *operands(node))
        elif (
            node.op == "Reshape"
            and (wide := self._shuffled.get(operands(node)[0].name)) is not None
        ):
            made = (wide,)
        if made is not None and made[0].shape == y.shape:
            self.replace(y, lambda: made[0])

    def _factored(self, y: Value) -> tuple[Value] | None:
        rules: dict[float, tuple[Callable[[Value, Value, Product], Found], ...]] = {
            1: (self._hard_sigmoid, self._gelu, self._sigmoid_gate),
            -1: (self._silu, self._softmax),
            -0.5: (self._norm,),
        }
        whole = self.product(y)
        for factor, exponent in whole.factors:
            rest = whole.without(factor, exponent)
            assert rest is not None
            for rule in rules.get(exponent, ()):
                found = rule(y, factor, rest)
                if found and all(abs(power) == 1 for _, power in found[1].factors):
                    made, rest = found
                    for other, power in rest.factors:
                        made = made * other if power == 1 else made / other
                    return (made if close(rest.number, 1) else made * rest.number,)
        return self._scaled_product(whole)

    def _scaled_product(self, whole: Product) -> tuple[Value] | None:
        """Moves a number that scales a reshaped matrix product to before the reshape.

        There the product's kernel can apply it.
        """
        match whole:
            case Product(factor, [(x, 1)]) if factor != 1 and self.uses[x.name] == 1:
                node = self.source(x, "Reshape")
                product = operands(node)[0] if node else x
                if node and self.source(product, "MatMul") and self.uses[product.name] == 1:
                    return (
                        None
                        if self.has_data_dependent_shape(x)
                        else (a.reshape(product * factor, x.shape),)
                    )
        return None

    def _hard_sigmoid(self, y: Value, gate: Value, rest: Product) -> Found:
        if node := self.source(gate, "HardSigmoid"):
            x, slope, offset = operands(node)[0], node.attributes["alpha"], node.attributes["beta"]
        elif (node := self.source(gate, "Clip")) and operands(node)[1].scalar == 0:
            inner, _, top = operands(node)
            if not close(rest.number * top.scalar, 1):
                return None
            x, slope, offset = self.line(inner)
            slope, offset, rest = slope / top.scalar, offset / top.scalar, Product(1, rest.factors)
            if x.name == inner.name:
                return None
        else:
            return None
        others = rest.without(x)
        if others and close(slope, 1 / 6) and close(offset, 0.5):
            return x.apply("HardSwish"), others
        return (
            (x.apply("HardSigmoid", alpha=slope, beta=offset), rest) if node.op == "Clip" else None
        )

    def _gated(self, inner: Value, rest: Product) -> list[tuple[Value, list[float], Product]]:
        """Lists each factor in which `inner` is a polynomial, its coefficients and the rest."""
        found = [(x, self.polynomial(inner, x), rest.without(x)) for x, _ in rest.factors]
        return [(x, p.tolist(), others) for x, p, others in found if p is not None and others]

    def _gelu(self, y: Value, gate: Value, rest: Product) -> Found:
        shift = self.shifted(gate)
        curve, slope, _ = line = self.line(shift[0]) if shift else (gate, 1, 0)
        node = self.source(curve, "Erf", "Tanh")
        if not (shift and node and slope == shift[1] and line[2] == 0):
            return None
        wanted, form = ((0, 0.5**0.5), "none") if node.op == "Erf" else (_TANH_GELU, "tanh")
        for x, terms, others in self._gated(operands(node)[0], rest):
            if len(terms) == len(wanted) and all(map(close, terms, wanted)):
                others = others._replace(number=others.number * slope * 2)
                return x.apply("Gelu", approximate=form), others
        return None

    def _silu(self, y: Value, divisor: Value, rest: Product) -> Found:
        shift = self.shifted(divisor)
        if not (shift and shift[1] == 1 and (node := self.source(shift[0], "Exp"))):
            return None
        negation = self.source(operands(node)[0], "Neg")
        if negation and rest == Product(1, []):
            return activations.logistic(operands(negation)[0]), rest
        return self._self_gated(operands(node)[0], -1, rest)

    def _sigmoid_gate(self, y: Value, gate: Value, rest: Product) -> Found:
        node = self.source(gate, "Sigmoid", activations.LOGISTIC)
        is_alone = node and self.uses[gate.name] == 1
        return self._self_gated(operands(node)[0], 1, rest) if node and is_alone else None

    def _self_gated(self, inner: Value, sign: int, rest: Product) -> Found:
        """Makes the SiLU of a factor x, if `sign * inner` is a small multiple of that."""
        for x, terms, others in self._gated(inner, rest):
            if len(terms) == 2 and terms[0] == 0 and 0.5 <= sign * terms[1] <= 2:
                return activations.silu(x, sign * terms[1]), others
        return None

    def _leaky(self, *pair: Value) -> tuple[Value] | None:
        for x, scaled in (pair, pair[::-1]):
            match self.product(scaled):
                case Product(slope, [(same, 1)]) if same.name == x.name and 0 < slope < 1:
                    return (x.apply("LeakyRelu", alpha=slope),)
        return None

    def _prelu(self, positive: Value, negative: Value) -> tuple[Value] | None:
        relu, product = self.source(positive, "Relu"), self.source(negative, "Mul")
        if not (relu and product) or max(self.uses[positive.name], self.uses[negative.name]) > 1:
            return None
        (x,), pair = operands(relu), operands(product)
        for slopes, part in (pair, pair[::-1]):
            low = self.source(part, "Min")
            rest = [v.scalar for v in operands(low) if v.name != x.name] if low else []
            is_known = slopes.const is not None and np.isfinite(slopes.const).all()
            if rest == [0] and part.shape == x.shape and is_known:
                is_one = slopes.scalar is not None and slopes.rank <= x.rank
                leaky = x.apply("LeakyRelu", alpha=slopes.scalar) if is_one else None
                return (activations.prelu(x, slopes) if leaky is None else leaky,)
        return None

    def _softmax(self, y: Value, divisor: Value, rest: Product) -> Found:
        total = self.reduced(divisor, "ReduceSum")
        power = total and self.source(total.x, "Exp")
        difference = power and self.source(operands(power)[0], "Sub")
        if not (total and difference and len(total.axes) == 1):
            return None
        x, top = operands(difference)
        if guard := self.source(top, "Where"):  # the maximum of a row with a NaN
            condition, chosen, top = operands(guard)
            test = self.source(condition, "IsNaN")
            squares = test and self.reduced(operands(test)[0], "ReduceSumSquare")
            if not (squares and squares.is_of(x, total.axes) and math.isnan(chosen.scalar or 0)):
                return None
        greatest, others = self.reduced(top, "ReduceMax"), rest.without(total.x)
        if greatest and greatest.is_of(x, total.axes) and others:
            return x.apply("Softmax", axis=min(total.axes)), others
        return None

    def _centred(self, y: Value) -> Mean | None:
        """Reads `y` as a value less its mean."""
        node = self.source(y, "Sub")
        mean = node and self.mean(operands(node)[1])
        return mean if node and mean and mean.x.name == operands(node)[0].name else None

    def _variance(self, y: Value) -> Mean | None:
        """Reads `y` as a variance: `mean((x - mean x) ** 2)` or `mean(x ** 2) - (mean x) ** 2`."""
        difference = self.source(y, "Sub")
        outer = self.mean(operands(difference)[0] if difference else y)
        base = outer and self.squared(outer.x)
        if outer is None or base is None:
            return None
        if difference is None:
            centred = self._centred(base)
            return centred if centred and centred.axes == outer.axes else None
        average = self.squared(operands(difference)[1])
        mean = None if average is None else self.mean(average)
        return mean if mean and mean.is_of(base, outer.axes) else None

    def _norm(self, y: Value, radicand: Value, rest: Product) -> Found:
        shift = self.shifted(radicand)
        moments = self._variance(shift[0]) if shift and shift[1] > 0 else None
        if not (shift and moments):
            return None
        (x, axes), first, eps = moments, min(moments.axes), shift[1]
        if len(axes) != x.rank - first or not self.is_nonempty(x):
            return None
        for factor, _ in rest.factors:
            centred, others = self._centred(factor), rest.without(factor)
            if centred and centred.is_of(x, axes) and others:
                return self._normalised(y, x, first, eps, others)
        return None

    def _normalised(self, y: Value, x: Value, axis: int, eps: float, rest: Product) -> Found:
        inner = x.shape[axis:]
        match rest:
            case Product(1, [(scale, 1)]) if _spans(scale, x, axis):

                def norm(bias: Value | None) -> Value:
                    vectors = [v if v is None else a.reshape(v, inner) for v in (scale, bias)]
                    return x.b.op(
                        "LayerNormalization", x, *vectors, axis=axis, epsilon=eps, shape=x.shape
                    )

                self._norms[y.name] = norm, x, axis
                return norm(None), Product(1, [])
        rows = a.reshape(x, (1, a.product(x.shape[:axis]), a.product(inner)))
        one, zero = (a.full(x.b, rows.shape[1:2], fill, FLOAT) for fill in (1, 0))
        made = x.b.op("InstanceNormalization", rows, one, zero, epsilon=eps, shape=rows.shape)
        return a.reshape(made, x.shape), rest

    def _biased(self, y: Value, bias: Value) -> tuple[Value] | None:
        if y.name not in self._norms or self.uses[y.name] > 1:
            return None
        norm, x, axis = self._norms[y.name]
        return (norm(bias),) if _spans(bias, x, axis) else None

    def _shared_weight(self, x: Value, weight: Value) -> tuple[Value] | None:
        """Turns a batched product with copies of one constant matrix into a single Gemm.

        Old exporters multiply each item of a batch with its own copy of a layer's weight.
        """
        turn = self.source(weight, "Transpose")
        flip = turn is not None and turn.attributes["perm"] == (0, 2, 1)
        weight = operands(turn)[0] if turn and flip else weight
        while (copy := self.source(weight, "Expand", "Reshape")) and (
            operands(copy)[0].shape[-2:] == weight.shape[-2:]
        ):
            weight = operands(copy)[0]
        if x.rank != 3 or weight.const is None or weight.shape[:-2] not in ((), (1,)):
            return None
        matrix = weight.const.reshape(weight.const.shape[-2:])
        if matrix.T.flags.c_contiguous:  # as the file has it
            matrix, flip = matrix.T, not flip
        rows = a.reshape(x, (x.shape[0] * x.shape[1], x.shape[2]))
        y = m.gemm(rows, self.b.const(matrix), None, False, flip)
        return (a.reshape(y, (*x.shape[:2], y.shape[1])),)

    def _depth_to_space(self, node: Node, x: Value) -> tuple[Value] | None:
        (y,) = node.outputs
        if node.attributes["perm"] != (0, 1, 4, 2, 5, 3):
            return None
        batch, channels, step, other, height, width = x.shape
        if step != other or not isinstance(step, int):
            return None
        deep = a.reshape(x, (batch, channels * step**2, height, width))
        shape = (batch, channels, height * step, width * step)
        wide = self.b.op("DepthToSpace", deep, blocksize=step, mode="CRD", shape=shape)
        self._shuffled[y.name] = wide
        return (a.reshape(wide, y.shape),)


def _spans(vector: Value, x: Value, axis: int) -> bool:
    """Tells whether a constant has one number for each place on the axes of `x` from `axis` on."""
    shape = (1,) * (x.rank - vector.rank) + vector.shape
    return vector.const is not None and shape == (1,) * axis + x.shape[axis:]
