"""Compiles a model for one instruction set and some input shapes, to a program of the runtime."""

import functools
from collections.abc import Sequence

import numpy as np

from lite.aot import formulas, recurrences, resizing, windows  # noqa: F401  (They add rules.)
from lite.aot.assembly import Assembly, Register, Routine
from lite.aot.instructions import assembles, own_step
from lite.aot.products import IntegerProducts
from lite.aot.rules import require
from lite.aot.simplifying import Simplification, simplifies
from lite.compilation import Compiler
from lite.compiler.emit import plain_shape
from lite.compiler.pipeline import NODE_PASSES
from lite.errors import printable
from lite.frontends.graph import OperatorGraph
from lite.frontends.pruning import with_only
from lite.ir.dtypes import is_plain
from lite.ir.faults import Unsupported, UnsupportedOps
from lite.ir.graph import Graph, operands
from lite.ir.origin import Origin
from lite.ir.protos import OPAQUE, Node
from lite.ir.rewriter import Context
from lite.ir.runner import Pass
from lite.ir.value import FLOAT, Value
from lite.program import Check, Shape

_MAX_RANK = 8
_BY_NAME = {step.name: step for step in NODE_PASSES}
# These passes serve ONNX Runtime's kernels, or mend their faults.
_LEFT_OUT = "int8_dynamic transposes long_sums tanh_bounds outputs".split()
_BEFORE = {"int8_convolutions": [Pass("integer_products", IntegerProducts.apply)]}
PASSES: list[Pass[Graph, Context]] = [
    *(
        each
        for step in NODE_PASSES
        if step.name not in _LEFT_OUT
        for each in (*_BEFORE.get(step.name, ()), step)
    ),
    Pass("simplification", Simplification.apply, required=True),
    _BY_NAME["linears"],
]


class _Assembler:
    """Turns a graph's nodes into steps, and collects the reasons why some cannot be."""

    def __init__(self, graph: Graph) -> None:
        self.assembly, self.refused = Assembly(), list[tuple[Origin, str]]()
        self._registers: dict[str, Register] = {}
        for value in graph.inputs:
            self._define(value, Register(value.dtype))
        for node in graph.nodes:
            try:
                made = self._steps(node)
            except Unsupported as reason:
                made = [Register(y.dtype) for y in node.outputs]
                self.refused.append((node.origin, self._lack(node, str(reason))))
            for value, register in zip(node.outputs, made, strict=True):
                self._define(value, register)

    @staticmethod
    def _lack(node: Node, detail: str) -> str:
        if node.host:
            return "lite computes it with numpy, which the runtime lacks"
        op = node.as_onnx.op
        detail = detail or ("of this form" if op in simplifies else "")
        return f"the runtime has no {printable(op)} {detail}".strip()

    def _define(self, value: Value, register: Register) -> None:
        if value.is_ranked and register.const is None:
            register.rank = value.rank
        self._registers[value.name] = register

    def register(self, value: Value) -> Register:
        if value.const is not None and value.name not in self._registers:
            self._registers[value.name] = Register(value.dtype, value.const)
        return self._registers[value.name]

    def _steps(self, node: Node) -> list[Register]:
        s = self.assembly
        s.op, s.origin, s.result_types = (
            node.as_onnx.op,
            node.origin,
            [y.dtype for y in node.outputs],
        )
        require(not node.host, "")
        for value in (*operands(node), *node.outputs):
            require(is_plain(value.dtype), "on such values")
            require(value.rank <= _MAX_RANK, f"on more than {_MAX_RANK} axes")
        inputs = [None if value is None else self.register(value) for value in node.inputs]
        if node.op != OPAQUE and s.op.startswith(("lite.", "runtime:")):
            made = own_step(s, list(filter(None, inputs)), node.attributes)
        else:
            made = assembles.apply(node, s, *inputs)
        results = [made] if isinstance(made, Register) else made
        require(len(results) == len(node.outputs), "with these results")
        typed = list(map(s.cast, results, s.result_types))
        for y, result in zip(typed, results, strict=True):
            if y.dtype == np.float16 and result.dtype == FLOAT and not s.op.startswith("Cast"):
                y.unrounded = result
        return typed


class RoutineCompiler:
    """Compiles one model for one target. `graph` is the model as it was read."""

    def __init__(self, graph: OperatorGraph, compiler: Compiler) -> None:
        self._graph, self._compiler = graph, compiler

    @functools.cached_property
    def _needs(self) -> list[set[int]]:
        """Lists for each output the positions of the operators that it needs."""
        parts = (with_only(self._graph, [output.name]) for output in self._graph.outputs)
        return [{operator.position for operator in part.operators} for part in parts]

    def _guarded_by(self, origin: Origin) -> list[int]:
        found = [place for place, needed in enumerate(self._needs) if origin.position in needed]
        return found or list(range(len(self._needs)))

    def compile(self, shapes: Sequence[Shape]) -> Routine:
        """Returns the program for these shapes, or names every operator that the runtime lacks."""
        graph = self._compiler.compile(shapes).optimised(PASSES)
        made = _Assembler(graph)
        if made.refused:
            raise UnsupportedOps(list(dict.fromkeys(made.refused)))

        def known_shape(y: Value) -> Shape | None:
            return None if None in plain_shape(y) else plain_shape(y)

        checks = [
            (
                made.register(c.value),
                Check(c.value.name, c.limit, c.message, str(c.origin), c.is_assertion),
                self._guarded_by(c.origin),
            )
            for c in graph.checks
        ]
        inputs = list(zip(map(made.register, graph.inputs), shapes, strict=True))
        outputs = [(made.register(y), known_shape(y)) for y in graph.outputs]
        return Routine(inputs, made.assembly.steps, outputs, checks)
