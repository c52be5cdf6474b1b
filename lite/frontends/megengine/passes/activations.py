"""Recognises activations that a dump spells out, so that they fuse with their convolution.

MIN(MAX(x, low), high), in either order       ->  CLIP(x, low, high)
MAX(x, 0)                                     ->  RELU(x)
ADD(MAX(x, 0), MUL(slope, MIN(x, 0)))         ->  PRELU(x, slope)
MUL(x, SIGMOID(x))                            ->  SILU(x)
TANH(SOFTPLUS(x)), TANH(LOG1P(EXP(x)))        ->  TANH_SOFTPLUS(x)
"""

from collections.abc import Iterator

from lite.frontends.graph import OperatorGraph
from lite.frontends.megengine.passes.editor import Editor

Match = tuple[str, tuple[int, ...]]  # a mode and its inputs


def recognise_activations(graph: OperatorGraph) -> OperatorGraph:
    editor, original = Editor(graph), Editor(graph)
    for operator in graph.operators:
        found = None
        if operator.type == "Elemwise":
            output = operator.outputs[0]
            found = next((match for rule in _RULES for match in rule(original, output)), None)
        if found:
            editor.elemwise(operator, found[0], *found[1], output=output)
        else:
            editor.add(operator)
    return editor.finish()


def _pairs(graph: Editor, variable: int, mode: str) -> list[tuple[int, ...]]:
    """Lists the operands of a commutative mode in both orders, if that mode makes `variable`."""
    operands = graph.operands(variable, mode)
    return [operands, operands[::-1]] if len(operands) == 2 else []


def _bounded(graph: Editor, variable: int, mode: str) -> Iterator[tuple[int, int, float]]:
    """Matches `mode(x, number)`, and yields x, the number's variable and the number."""
    for x, bound in _pairs(graph, variable, mode):
        if (number := graph.number(bound)) is not None:
            yield x, bound, number


def _clip(graph: Editor, y: int) -> Iterator[Match]:
    for inner, high, upper in _bounded(graph, y, "MIN"):
        for x, low, lower in _bounded(graph, inner, "MAX"):
            if lower <= upper:
                yield "CLIP", (x, low, high)
    for inner, low, lower in _bounded(graph, y, "MAX"):
        for x, high, upper in _bounded(graph, inner, "MIN"):
            if lower <= upper:
                yield "CLIP", (x, low, high)


def _relu(graph: Editor, y: int) -> Iterator[Match]:
    return (("RELU", (x,)) for x, _, bound in _bounded(graph, y, "MAX") if bound == 0)


def _leaky(graph: Editor, y: int) -> Iterator[Match]:
    for positive, scaled in _pairs(graph, y, "ADD"):
        sources = [inputs for _, inputs in _relu(graph, positive)] or [
            graph.operands(positive, "RELU")
        ]
        for negative, slope, _ in _bounded(graph, scaled, "MUL"):
            for x, _, bound in _bounded(graph, negative, "MIN"):
                if bound == 0 and (x,) in sources:
                    yield "PRELU", (x, slope)


def _silu(graph: Editor, y: int) -> Iterator[Match]:
    for x, gate in _pairs(graph, y, "MUL"):
        if graph.operands(gate, "SIGMOID") == (x,):
            yield "SILU", (x,)


def _mish(graph: Editor, y: int) -> Iterator[Match]:
    for soft in graph.operands(y, "TANH"):
        powers = graph.operands(soft, "LOG1P")
        if x := graph.operands(powers[0], "EXP") if powers else graph.operands(soft, "SOFTPLUS"):
            yield "TANH_SOFTPLUS", x


_RULES = (_clip, _relu, _leaky, _silu, _mish)
