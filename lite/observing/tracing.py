"""Traces the values of a model's variables in a run, and writes them in MegEngine's two formats."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lite.arguments import as_path, require_type
from lite.errors import InvalidInput, printable, quoted
from lite.execution.engine import Engine
from lite.execution.ort.session import Session
from lite.frontends.graph import Operator, OperatorGraph, Output
from lite.ir.dtypes import Array, DType, is_plain
from lite.ir.graph import Graph
from lite.model import Model, loaded
from lite.observing import value_dumps


def exposed(graph: OperatorGraph, variables: Collection[int]) -> OperatorGraph:
    """Returns the graph with these variables as its outputs."""
    return graph._replace(outputs=tuple(Output(str(i), v) for i, v in enumerate(variables)))


class _Variable(NamedTuple):
    name: str
    id: int
    dtype: DType
    value: Array
    producer: Operator | None
    producer_id: int


class Trace(Mapping[str, Array]):
    """Maps variables' names to arrays, in the file's order. A quantized one holds its integers.

    Where several variables have one name, the later ones get `#` and their number after it.
    """

    def __init__(self, variables: dict[int, _Variable], keys: Mapping[int, str]) -> None:
        self._variables = variables
        self._named = {keys[number]: variable for number, variable in variables.items()}

    def __getitem__(self, name: str) -> Array:
        return self._named[name].value

    def __iter__(self) -> Iterator[str]:
        return iter(self._named)

    def __len__(self) -> int:
        return len(self._named)

    def producer(self, name: str) -> str | None:
        """Names the operator that makes a variable, or returns None for an input or a constant."""
        operator = self._named[name].producer
        return operator and str(operator)

    def save_binary(self, folder: str | os.PathLike[str], run: int | None = None) -> None:
        """Writes one file for each variable, as `compare_binary_iodump` reads them.

        With the number of a `run` in their names, the files of several runs can share the folder.
        """
        folder = as_path("folder", folder)
        require_type("run", run, Integral | None, "a number")
        Path(folder).mkdir(parents=True, exist_ok=True)
        for variable in self._variables.values():
            stem = f"{variable.id:06x}" if run is None else f"run{run:d}-var{variable.id}"
            description = f"name={variable.name} {_owner(variable)}"
            value_dumps.write(Path(folder, stem), description, variable.dtype, variable.value)

    def text(self) -> str:
        """Returns a few lines for each variable, in the form of MegEngine's text dump."""
        lines = []
        for variable in self._variables.values():
            value = np.ascontiguousarray(variable.value)
            steps = ",".join(
                f"{n}({s // value.itemsize})"
                for n, s in zip(value.shape, value.strides, strict=True)
            )
            layout = f"{{{steps} {variable.dtype.name.capitalize()}}}"
            head = f"var{variable.id} produced: name={_bare(variable.name)} layout={layout}"
            lines += [f"{head} {_owner(variable)}", " deps:"]
            for index, number in enumerate(variable.producer.inputs if variable.producer else ()):
                if source := self._variables.get(number):
                    lines.append(f"  [i{index}]var{source.id}: {_start(source.value)} s")
            lines.append(f" val: {_start(value)}{_statistics(value)} s")
        return "".join(f"{line}\n" for line in lines)


def _bare(name: str) -> str:
    return printable(name, len(name))


def _owner(variable: _Variable) -> str:
    producer = variable.producer
    name, kind = (producer.name, producer.type) if producer else (variable.name, "Source")
    return f"owner_opr={_bare(name)}{{{kind}}} opr{variable.producer_id}"


def _start(value: Array) -> str:
    first = [f"{float(number):.4g}" for number in value.flat[:5]]
    return f"[{', '.join(first + ['...'] * (value.size > 5))}]"


def _statistics(value: Array) -> str:
    if value.size == 0:
        return ""
    with np.errstate(all="ignore"):
        x = value.astype(np.float64)
        spread = x.std(ddof=1) if x.size > 1 else 0
        values = {"min": x.min(), "max": x.max(), "mean": x.mean(), "l2": (x * x).mean() ** 0.5}
    return " ".join(f"{name}={number:.3g}" for name, number in {**values, "sd": spread}.items())


def _run(
    graph: OperatorGraph, variables: Sequence[int], engine: Engine, arrays: Sequence[Array]
) -> tuple[Graph, list[Array]]:
    """Computes these variables, with assertions off so that a failing run can be looked into."""
    settings = replace(engine.settings, assertions=False, cuda_graph=False, int8=None)
    compiled = Engine(exposed(graph, variables), settings).compile_checked(
        tuple(a.shape for a in arrays)
    )
    return compiled.lowered, Session(compiled.program(), settings).run(arrays)


class Assertion(NamedTuple):
    """Holds the error that an AssertEqual operator finds, by the model's own measure."""

    name: str
    id: int
    error: float
    limit: float

    @property
    def ok(self) -> bool:
        return 0 <= self.error <= self.limit


def assertions(model: Model, engine: Engine, arrays: Sequence[Array]) -> list[Assertion]:
    graph = loaded(model).graph
    operators = [operator for operator in graph.operators if operator.type == "AssertEqual"]
    if not operators:
        return []
    _, errors = _run(graph, [operator.inputs[-1] for operator in operators], engine, arrays)
    return [
        Assertion(op.name, graph.ids[op.outputs[0]] - 1, error.item(), op.params.maxerr)
        for op, error in zip(operators, errors, strict=True)
    ]


def trace(
    model: Model, engine: Engine, arrays: Sequence[Array], names: Collection[str] | None
) -> Trace:
    graph = loaded(model).graph
    keys, by_key = {}, {item.name: item.variable for item in graph.inputs}
    labels = {**graph.names, **{item.variable: item.name for item in graph.inputs}}
    for number, name in labels.items():
        keys[number] = name if by_key.get(name, number) == number else f"{name}#{graph.ids[number]}"
        by_key[keys[number]] = number
    if names is not None:
        by_key = {output.name: output.variable for output in graph.outputs} | by_key
        for name in names:
            if name not in by_key:
                raise InvalidInput(f"there is no variable {quoted(name)}; trace all to see them")
        keys = {by_key[name]: name for name in names}
    producers = {number: operator for operator in graph.operators for number in operator.outputs}
    read = {number for operator in graph.operators for number in operator.inputs}
    read.update(output.variable for output in graph.outputs)
    # An unread output is scratch space, which lite does not fill as MegEngine does.
    numbers = [n for n in sorted(keys) if n in read or names is not None or n not in producers]
    if graph.is_onnx:  # Its variables may be sequences or texts.
        whole = Engine(exposed(graph, numbers), replace(engine.settings, int8=None))
        found = whole.compile_checked(tuple(a.shape for a in arrays)).lowered.variables
        numbers = [n for n in numbers if is_plain(found[n].dtype)]
    if not numbers:
        return Trace({}, {})
    lowered, values = _run(graph, numbers, engine, arrays)
    variables = {}
    for n, value in zip(numbers, values, strict=True):
        producer, dtype = producers.get(n), lowered.variables[n].model_dtype
        first = graph.ids[producer.outputs[0] if producer else n]
        variables[n] = _Variable(labels[n], graph.ids[n], dtype, value, producer, first - 1)
    return Trace(variables, keys)
