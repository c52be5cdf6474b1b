"""Picks the program for each run's input shapes, and keeps its session.

The first program has fixed sizes. When an axis changes, one program with that axis unknown joins
it. A model that cannot do without its sizes keeps a few fixed programs instead. With
`shape_ranges`, or after `open_rows`, there is one program from the start. A model whose file leaves
sizes open gets its first program at its first run.
"""

import math
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from lite.errors import InvalidInput, RunFailed, ShapeError, UnsupportedModel, quoted
from lite.execution.hardware import target_for
from lite.execution.ort import origins
from lite.execution.ort.forks import Lock
from lite.execution.ort.providers import PROVIDERS
from lite.execution.ort.session import Session
from lite.execution.peaks import Peaks
from lite.frontends.graph import Input, OperatorGraph
from lite.ir.dtypes import Array
from lite.program import MAX_RANK, Program, Shape, described
from lite.settings import CPU, Settings

# The passes, the lowering and `onnx` are imported on first use: a cached program needs none.
if TYPE_CHECKING:
    from lite.compilation import Compilation, Compiler
    from lite.execution.caching.folder import Cache

Shapes = tuple[Shape, ...]
Result = TypeVar("Result")

_MOST_SESSIONS = 4  # each holds its own threads and repacked weights
# The first fixed session is closed after this many changes of size without a return to its own.
_PATIENCE = 32
_INDICES = ("int32", "int64")


class Footprint(NamedTuple):
    """Holds the sizes that a run will make. A size that depends on values counts as 1."""

    outputs: list[tuple[int, ...]]
    largest: int  # the bytes of the largest tensor that it computes


class Engine:
    def __init__(
        self, graph: OperatorGraph, settings: Settings, cache: "Cache | None" = None
    ) -> None:
        self.graph, self.settings, self._cache = graph, settings, cache
        self._compiler: Compiler | None = None
        self._input_types = [(item.name, item.dtype.numpy) for item in graph.inputs]
        self._tied = graph.tied_axes()
        self._lock = Lock()
        self._sessions: dict[Shapes, Session] = {}  # the most recently used last
        self._most_sessions = _MOST_SESSIONS if settings.memory_limit is None else 1
        self._latest: tuple[Shapes | None, Session | None] = (None, None)
        self._first: Shapes | None = None  # of the fixed program that a dynamic one has joined
        self._kept: Shapes | None = None  # of the program that odd shapes must not push out
        self._changes = 0
        self._needs_sizes = settings.cuda_graph
        self._peaks = Peaks([item.shape for item in graph.inputs])
        self._frees_peaks = settings.device == CPU and settings.memory_limit is None

    def open(self) -> Session | None:
        """Opens the session for the file's shapes, unless those are open and have no ranges.

        It is replaced if the first run has other shapes.
        """
        shapes: Shapes = tuple(item.shape for item in self.graph.inputs)
        if ranges := self.settings.shape_ranges:
            shapes = _widened(tuple(r.min for r in ranges), tuple(r.max for r in ranges))
        elif any(None in i.shape and not self._takes_any_picture(i) for i in self.graph.inputs):
            self.provider = PROVIDERS[self.settings.device.kind].name
            return None
        self._sessions[shapes] = self._open(shapes)
        self.provider = self._sessions[shapes].provider
        return self._sessions[shapes]

    def _takes_any_picture(self, item: Input) -> bool:
        """Tells whether only a picture's sides are open, so that one program serves all."""
        is_resized = bool(item.picture and item.picture.options.size)
        return is_resized and item.shape[0] is not None and not self._needs_sizes

    def open_rows(self, names: Collection[str]) -> None:
        """Replaces the first session with one that takes any size on axis 0 of these inputs."""
        if self.settings.shape_ranges or self._needs_sizes:
            return
        inputs = self.graph.inputs
        shapes = tuple((None, *i.shape[1:]) if i.name in names else i.shape for i in inputs)
        with self._lock:
            self._sessions.clear()  # first, so that the weights are never held twice
            self._sessions[shapes] = session = self._open(shapes)
            self._latest = (shapes, session)
            self._kept = shapes if self._most_sessions > 1 else None

    def footprint(self, shapes: Shapes) -> Footprint:
        """Lowers the graph for these shapes to find their footprint. Nothing is opened or run."""
        if self.settings.shape_ranges:
            self._require_in_range(shapes)
        lowered = self.compile_checked(shapes).lowered

        def known(shape: Sequence[object]) -> tuple[int, ...]:
            return tuple(size if isinstance(size, int) else 1 for size in shape)

        computed = (value for value in lowered.variables.values() if value.const is None)
        sizes = (math.prod(known(value.shape)) * value.dtype.itemsize for value in computed)
        return Footprint([known(value.shape) for value in lowered.outputs], max(sizes, default=0))

    def compile(self, shapes: Shapes | None = None) -> "Compilation":
        if self._compiler is None:
            from lite.compilation import Compiler

            target = target_for(self.graph, self.settings)
            self._compiler = Compiler(self.graph, self.settings, target)
        return self._compiler.compile(shapes)

    def _open(self, shapes: Shapes, compiled: "Compilation | None" = None) -> Session:
        def program() -> Program:
            for end in list(zip(*self.settings.shape_ranges, strict=True))[1:]:
                self.compile_checked(end)  # min, opt and max must each suit the model
            return (compiled or self.compile(shapes)).program()

        if self._cache is None:
            return Session(program(), self.settings)
        return self._cache.session(shapes, program)

    def cpu_nodes(self) -> list[str]:
        settings = replace(self.settings, record_placement=True, cuda_graph=False)
        session = Session(self.compile().program(), settings)
        return origins.cpu_nodes(session.program, session.ort_sessions)

    def session(self, shapes: Shapes) -> Session:
        latest, session = self._latest
        if shapes == latest and session is not None:
            return session
        if self.settings.shape_ranges:
            self._require_in_range(shapes)
        with self._lock:
            if self._frees_peaks and self._peaks.frees_before(shapes) and self._latest[1]:
                self._reopen(self._latest[1])
            self._changes = 0 if shapes == self._first else self._changes + 1
            if self._first is not None and self._changes > _PATIENCE:
                self._sessions.pop(self._first, None)
                self._first = None
            # With ranges, the one session serves all.
            is_ranged, is_odd = bool(self.settings.shape_ranges), self._is_odd(shapes)
            covering = (
                k for k in self._sessions if is_ranged or (not is_odd and _covers(k, shapes))
            )
            key = shapes if shapes in self._sessions else next(covering, None)
            key, session = self._new(shapes) if key is None else (key, self._sessions.pop(key))
            self._sessions[key] = session
            if len(self._sessions) > self._most_sessions:
                del self._sessions[next(key for key in self._sessions if key != self._kept)]
            self._latest = (shapes, session)
        return session

    @property
    def is_run_rare(self) -> bool:
        """Tells whether the next run should go through `run`, which then frees its memory."""
        return self._peaks.is_rare

    def _reopen(self, old: Session) -> None:
        """Replaces a session with a fresh one, since ONNX Runtime never frees all of an arena."""
        for key in [key for key, session in self._sessions.items() if session is old]:
            self._sessions[key] = Session(old.program, old.settings)
        self._latest = (self._latest[0], None)

    def _is_odd(self, shapes: Shapes) -> bool:
        """Tells whether shapes need a program of their own, which no other shapes may widen.

        Several kernels crash on an empty input, so the lowering must see it. And a program with
        unknown sizes takes those to be equal that the file gives one name.
        """
        return any(0 in shape for shape in shapes) or self._untied(shapes) is not None

    def _untied(self, shapes: Shapes) -> int | None:
        """Returns the place of an input that has another size than its namesake, if one does."""
        for group in self._tied:
            sizes = [shapes[place][axis : axis + 1] for place, axis in group]
            if len(set(sizes)) > 1:
                return next(
                    place for (place, _), n in zip(group, sizes, strict=True) if n != sizes[0]
                )
        return None

    def _require_in_range(self, shapes: Shapes) -> None:
        for (name, least, _, most), shape in zip(self.settings.shape_ranges, shapes, strict=True):
            axes = zip(least, shape, most, strict=False)
            if len(shape) != len(least) or not all(a <= (n or 0) <= b for a, n, b in axes):
                raise InvalidInput(
                    f"input {quoted(name)} has the shape {list(shape)}, outside its "
                    f"`shape_ranges` of {list(least)} to {list(most)}"
                )
        if (place := self._untied(shapes)) is not None:
            name = quoted(self.graph.inputs[place].name)
            raise InvalidInput(f"input {name} differs on an axis from another of the same name")

    def _new(self, shapes: Shapes) -> tuple[Shapes, Session]:
        ranks = list(map(len, shapes))
        alike = [key for key in self._sessions if list(map(len, key)) == ranks]
        alike.sort(key=lambda key: key == self._first)
        old = next((key for key in alike if not (self._is_odd(key) or self._is_odd(shapes))), None)
        if self._latest[0] is None or old is None or self._needs_sizes:
            fixed = self.compile_checked(shapes)
            if self._latest[0] is None:
                self._sessions.clear()
            return self._open_fixed(shapes, fixed)
        key, compiled = self._compile_widened(old, shapes)
        if key != shapes and self._first is None and all(None not in shape for shape in old):
            self._first, self._changes = old, 0
        elif key != shapes and old != self._first:
            del self._sessions[old]
        return key, self._open(key, compiled)

    def _open_fixed(self, shapes: Shapes, fixed: "Compilation") -> tuple[Shapes, Session]:
        """Opens a program for these shapes, or else one for all that the file allows.

        Given every size, ONNX Runtime may find fault with a branch that those never take.
        """
        try:
            return shapes, self._open(shapes, fixed)
        except UnsupportedModel:
            own = tuple(item.shape for item in self.graph.inputs)
            if (
                own == shapes
                or self._needs_sizes
                or self._is_odd(shapes)
                or not _covers(own, shapes)
            ):
                raise
            return own, self._open(own)

    def _compile_widened(self, old: Shapes, shapes: Shapes) -> tuple[Shapes, "Compilation"]:
        """Compiles for both sets of shapes, or else for the new ones alone.

        Those are checked first, or a wrong input would leave behind a slow program for any number
        of channels. An unknown batch or count of indices does no such harm, so there only a failed
        run has them checked.
        """
        from lite.ir.faults import SizesNeeded

        wide = _widened(old, shapes)
        sides = zip(self.graph.inputs, wide, old, strict=True)
        is_harmless = all(i.dtype.name in _INDICES or new[1:] == was[1:] for i, new, was in sides)
        fixed = None if is_harmless else self.compile_checked(shapes)
        try:
            compiled = self.compile(wide)
        except (SizesNeeded, ShapeError, UnsupportedModel):
            fixed, self._needs_sizes = fixed or self.compile_checked(shapes), True
            return shapes, fixed
        outputs = compiled.lowered.outputs
        if not fixed and all(isinstance(size, int) for y in outputs for size in y.shape):
            self.compile_checked(shapes)  # A run that is bound to its outputs has no such check.
        return wide, compiled

    def compile_checked(self, shapes: Shapes) -> "Compilation":
        """Compiles for a caller's shapes, and reports a failure as a fault of those inputs."""
        for item, shape in zip(self.graph.inputs, shapes, strict=True):
            if len(shape) > MAX_RANK:
                raise InvalidInput(f"input {quoted(item.name)} has more than {MAX_RANK} axes")
        try:
            return self.compile(shapes)
        except (ShapeError, UnsupportedModel) as error:
            changed = [
                f"input {quoted(item.name)}: expected a shape like "
                f"{described(item.dtype.numpy, item.shape)}, "
                f"got {described(item.dtype.numpy, shape)}"
                for item, shape in zip(self.graph.inputs, shapes, strict=True)
                if shape != item.shape
            ]
            raise InvalidInput(f"{'; '.join(changed)} ({' '.join(str(error).split())})") from None

    def rerun(self, feed: object) -> list[Array] | None:
        """Runs a dict of arrays that are just like the last run's, and else returns None.

        That spares a small model most of the time that checking its inputs takes.
        """
        shapes, session = self._latest
        if type(feed) is not dict or not (shapes and session) or len(feed) != len(shapes):
            return None
        given, size, at = {}, 0, 0
        for name, dtype in self._input_types:
            x = feed.get(name)
            if type(x) is not np.ndarray or x.shape != shapes[at] or x.dtype != dtype:
                return None
            given[session.input_names[at]] = x
            size += x.nbytes
            at += 1  # noqa: SIM113  (`enumerate` and `zip` would cost a tenth of such a run)
        return None if self._peaks.is_rare else session.run_quickly(given, size)

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        return self.run_by(arrays, Session.run)

    def run_by(
        self, arrays: Sequence[Array], method: Callable[[Session, Sequence[Array]], Result]
    ) -> Result:
        shapes = tuple([array.shape for array in arrays])
        try:
            session = self.session(shapes)
            if not self._peaks.is_rare:
                return method(session, arrays)
            start = time.perf_counter()
            try:
                return method(session, arrays)
            finally:
                with self._lock:
                    if self._peaks.frees_after(time.perf_counter() - start):
                        self._reopen(session)
        except RunFailed:
            self.compile_checked(shapes)  # with all sizes known, a wrong shape shows better
            raise


def _widened(first: Shapes, second: Shapes) -> Shapes:
    return tuple(
        tuple(size if size == other else None for size, other in zip(*pair, strict=True))
        for pair in zip(first, second, strict=True)
    )


def _covers(key: Shapes, shapes: Shapes) -> bool:
    return all(
        len(known) == len(shape) and all(k in (None, n) for k, n in zip(known, shape, strict=True))
        for known, shape in zip(key, shapes, strict=True)
    )
