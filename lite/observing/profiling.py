"""Measures where a run's time goes, by the model's own operators."""

import collections
import json
import math
import os
import statistics
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lite.compiler.emit import plain_shape
from lite.errors import InvalidInput
from lite.execution.engine import Engine
from lite.execution.ort.origins import KernelTime, end_profile
from lite.execution.ort.session import Session
from lite.files import whole_file
from lite.frontends.graph import Operator, OperatorGraph
from lite.frontends.picture_inputs import with_preparations
from lite.ir.dtypes import Array
from lite.kernels import libraries
from lite.model import Model, TensorInfo, loaded
from lite.observing import memory_flow, timeline
from lite.observing.costs import flops_by_operator
from lite.observing.tracing import exposed
from lite.program import OnnxStage, described


class OperatorProfile(NamedTuple):
    """Describes one operator of a profile.

    `seconds` is measured, and `flops` is derived from the shapes. An operator that is folded away
    has no time, and a fused group's time stands with one of its members.
    """

    name: str
    type: str
    seconds: float
    flops: int
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]


class Profile:
    def __init__(
        self,
        graph: OperatorGraph,
        operators: Sequence[OperatorProfile],
        kernels: str = libraries.NONE,
    ) -> None:
        self._graph = graph
        self.operators = tuple(operators)  # in the file's order
        self.kernels = kernels  # the instruction set of lite's own, or "onnxruntime" if none ran

    def _lifetimes(self) -> list[memory_flow.Lifetime]:
        """Returns each variable's lifetime. Inputs live from the start, and outputs to the end."""
        graph, found = self._graph, dict[int, memory_flow.Lifetime]()
        for step, (operator, entry) in enumerate(zip(graph.operators, self.operators, strict=True)):
            infos = (*entry.inputs, *entry.outputs)
            for variable, info in zip((*operator.inputs, *operator.outputs), infos, strict=True):
                if variable in found:
                    found[variable] = found[variable]._replace(last=step)
                elif variable not in graph.constants:
                    first = step if variable in operator.outputs else 0
                    form = described(info.dtype, info.shape)
                    found[variable] = memory_flow.Lifetime(
                        info.name, form, _bytes(info), first, step
                    )
        kept, end = {output.variable for output in graph.outputs}, len(self.operators) - 1
        return [item._replace(last=end) if v in kept else item for v, item in found.items()]

    @property
    def peak_bytes(self) -> int:
        """Gives the most bytes that the file's variables hold at once, by their shapes."""
        return max(memory_flow.live_bytes(self._lifetimes()))

    def save_memory_flow(self, path: str | os.PathLike[str]) -> None:
        """Writes an SVG picture of the variables' lifetimes and their peak."""
        with whole_file(path) as file:
            file.write(memory_flow.picture(self._lifetimes()).encode())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the JSON that MegEngine's `profile_analyze` reads."""
        operators: dict[str, dict[str, Any]] = {}
        variables: dict[str, dict[str, Any]] = {}
        times, footprints = {}, {}
        clock = 0.0
        for operator, entry in zip(self._graph.operators, self.operators, strict=True):
            reads, makes = ([str(self._graph.ids.get(v, v)) for v in vs] for vs in operator[2:4])
            own = str(int(makes[0]) - 1)
            operators[own] = {"id": own, "name": entry.name, "type": entry.type}
            operators[own] |= {"input": reads, "output": makes}
            tensors = (*entry.inputs, *entry.outputs)
            variables |= {
                i: _variable(i, info) for i, info in zip(reads + makes, tensors, strict=True)
            }
            times[own] = {"lite": {"start": clock, "kern": clock, "end": clock + entry.seconds}}
            clock += entry.seconds
            footprints[own] = {
                "computation": entry.flops,
                "memory": sum(map(_bytes, tensors)),
                "in_shapes": [_sizes(info) for info in entry.inputs],
                "out_shapes": [_sizes(info) for info in entry.outputs],
                "param": operator.params._asdict() if operator.params is not None else {},
            }
        document = {
            "graph_exec": {
                "operator": operators,
                "var": variables,
                "comp_seq": list(operators),
                "mem_chunk": {},
            },
            "profiler": {
                "device": times,
                "host": times,
                "opr_footprint": footprints,
                "opr_internal_pf": {},
            },
        }
        with whole_file(path) as file:
            file.write(json.dumps(document).encode())


def _sizes(info: TensorInfo) -> list[int]:
    return [size or 0 for size in info.shape]


def _bytes(info: TensorInfo) -> int:
    return math.prod(_sizes(info)) * info.dtype.itemsize


def _variable(number: str, info: TensorInfo) -> dict[str, Any]:
    shape = _sizes(info)
    strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    layout = {"dtype": info.dtype.name.capitalize(), "shape": shape, "stride": strides}
    return {"id": number, "name": info.name, "mem_plan": {"layout": layout}}


def _by_operator(kernels: Sequence[KernelTime]) -> dict[int | None, float]:
    """Sums the kernels' times by operator, in the reverse order of the run.

    A node that ONNX Runtime adds, such as a change of layout, counts towards the next operator, or
    else the last.
    """
    seconds: dict[int | None, float] = collections.defaultdict(float)
    owner = next((kernel.origin for kernel in reversed(kernels) if kernel.origin is not None), None)
    for kernel in reversed(kernels):
        owner = owner if kernel.origin is None else kernel.origin
        seconds[owner] += kernel.duration
    return seconds


def profile(model: Model, engine: Engine, arrays: Sequence[Array], runs: int) -> Profile:
    if not isinstance(runs, int) or runs < 1:
        raise InvalidInput(f"runs must be a positive number, not {runs!r}")
    graph, shapes = loaded(model).graph, tuple(array.shape for array in arrays)
    compiled = engine.compile_checked(shapes)
    flops = flops_by_operator(compiled.lowered)
    with tempfile.TemporaryDirectory() as folder:
        prefix = os.path.join(folder, "profile")
        settings = replace(engine.settings, profile_prefix=prefix, cuda_graph=False)
        session = Session(compiled.program(), settings)
        try:
            for _ in range(1 + runs):  # the first one warms up
                start = time.perf_counter_ns()
                session.run(arrays)
                end = time.perf_counter_ns()
        finally:
            timed = [_by_operator(kernels) for kernels in end_profile(session.ort_sessions)[1:]]
    as_dumped = replace(engine.settings, int8=None)
    values = Engine(exposed(graph, graph.names), as_dumped).compile(shapes).lowered.variables

    def infos(variables: Sequence[int]) -> tuple[TensorInfo, ...]:
        return tuple(
            TensorInfo(graph.names.get(v, ""), plain_shape(values[v]), values[v].model_dtype.numpy)
            for v in variables
        )

    def entry(operator: Operator) -> OperatorProfile:
        seconds = statistics.median([run.get(operator.position, 0.0) for run in timed] or [0.0])
        ports = infos(operator.inputs), infos(operator.outputs)
        return OperatorProfile(
            operator.name, operator.type, seconds, flops[operator.position], *ports
        )

    listed = with_preparations(graph)
    entries = {operator.position: entry(operator) for operator in listed.operators}
    last = timed[-1] if timed else {}
    steps = [_step(entries[at], last[at]) for at in reversed(last) if at in entries and last[at]]
    timeline.record(timeline.spans_of_run(start, end, steps))
    models = [stage.model for stage in session.program.stages if isinstance(stage, OnnxStage)]
    names = (library.name for model in models for library in libraries.named_in(model))
    return Profile(listed, list(entries.values()), next(names, libraries.NONE))


def _step(entry: OperatorProfile, seconds: float) -> timeline.OperatorTime:
    details = {"type": entry.type, "outputs": list(map(str, entry.outputs)), "flops": entry.flops}
    return timeline.OperatorTime(entry.name, entry.outputs[0].name, round(seconds * 1e9), details)
