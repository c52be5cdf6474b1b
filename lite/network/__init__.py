"""Defines `Network`, a model that has been opened on a device."""

import functools
import os
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, cast

from lite import installation
from lite.arguments import name_list
from lite.errors import Error, InvalidInput, listed
from lite.execution.caching.folder import cache_for
from lite.execution.engine import Engine, Footprint
from lite.execution.ort.opening import require
from lite.ir.dtypes import Array
from lite.model import Model, Source, TensorInfo, as_model, loaded
from lite.network.binding import Binding
from lite.network.choices import KEYWORDS, settings_for, tuned
from lite.network.feeds import Feed as Feed
from lite.network.feeds import input_arrays
from lite.network.forward_runs import ForwardRuns
from lite.network.shape_ranges import ShapeRanges
from lite.settings import Settings
from lite.tuning.record import Tuning, as_tuning

if TYPE_CHECKING:
    from lite.observing.profiling import Profile
    from lite.observing.tracing import Assertion, Trace


def _opened(
    model: Model, settings: Settings, cache_dir: object
) -> tuple[Engine, tuple[TensorInfo, ...]]:
    require(settings.device)
    cache = cache_for(loaded(model), settings, cache_dir)
    with loaded(model).named_errors():
        engine = Engine(loaded(model).graph, settings, cache)
        session = engine.open()
    if session is None:
        return engine, model.outputs
    ports = zip(model.output_names, session.program.outputs, strict=True)
    return engine, tuple(TensorInfo(name, port.shape, port.dtype) for name, port in ports)


class Network(ForwardRuns):
    """Runs a model: on arrays with `run`, or on its bound tensors with `forward` and `wait`.

    `device` and `threads` default to what the `tuning` or a packed model asks for, and else to the
    CPU and to all CPUs that the process may use. On CUDA, the bound tensors named in `on_device`
    live there. With `outputs`, only those are computed. docs/python.md explains the other options.
    """

    def __init__(
        self,
        model: Model | Source,
        device: str | None = None,
        threads: int | None = None,
        *,
        outputs: Collection[str] | None = None,
        on_device: Collection[str] = (),
        deterministic: bool = False,
        search_kernels: bool = False,
        reuse_memory: bool = True,
        assertions: bool = True,
        tuning: Tuning | str | os.PathLike[str] | None = None,
        precision: str = "float32",
        stream: int | None = None,
        cuda_graph: bool = False,
        cache_dir: str | os.PathLike[str] | None = None,
        memory_limit: int | None = None,
        low_memory: bool = False,
        skip_passes: Collection[str] = (),
        print_after: Collection[str] = (),
        verify_passes: bool = False,
        shape_ranges: ShapeRanges | Collection[str] | None = None,
        qdq: bool = False,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in KEYWORDS}
        tuning = as_tuning(tuning)
        model = as_model(model, low_memory, outputs)
        settings = settings_for(model, tuning, device, threads, **given)
        installation.require_device(settings.device)
        installation.warn_once()
        self._keywords = {**given, "tuning": tuning, "cache_dir": cache_dir, "stream": None}
        self._start(model, *_opened(model, settings, cache_dir), on_device)

    def _start(
        self, model: Model, engine: Engine, outputs: tuple[TensorInfo, ...], on_device: object
    ) -> None:
        self.inputs, self.outputs = model.inputs, outputs
        self.device, self.threads = str(engine.settings.device), engine.settings.threads
        self._on_device = name_list("on_device", on_device)
        if unknown := set(self._on_device) - {info.name for info in (*self.inputs, *outputs)}:
            raise InvalidInput(f"on_device names no input or output: {listed(unknown)}")
        self._open: tuple[Model, Engine] | None = (model, engine)
        self._output_names = [info.name for info in outputs]
        ForwardRuns.__init__(self)

    def _new_binding(self) -> Binding:
        return Binding(self._parts()[1], self.inputs, self.outputs, self._on_device)

    def _parts(self) -> tuple[Model, Engine]:
        if self._open is None:
            raise Error("the network is closed")
        return self._open

    @property
    def model(self) -> Model:
        return self._parts()[0]

    @property
    def provider(self) -> str:
        """Gives the first of ONNX Runtime's providers that the open session really has."""
        return self._parts()[1].provider

    def cpu_nodes(self) -> list[str]:
        """Lists the steps that the device's provider leaves to the CPU, at the dumped shapes."""
        return self._parts()[1].cpu_nodes()

    def clone(self, *, on_device: Collection[str] | None = None) -> Self:
        """Returns a network with tensors of its own that shares this one's weights and sessions."""
        names = self._on_device if on_device is None else on_device
        clone: Network = object.__new__(type(self))
        clone._keywords = self._keywords
        clone._start(*self._parts(), self.outputs, names)
        return cast(Self, clone)

    def _reopen(self, switches: dict[str, Any]) -> None:
        with self._lock:
            model, earlier = self._parts()
            if self._job is not None:
                self._job.complete()
            settings = replace(earlier.settings, **switches)
            if (tuning := self._keywords["tuning"] or model.tuning) is not None:
                settings = tuned(settings, tuning)
            engine, _ = _opened(model, settings, self._keywords["cache_dir"])
            self._open, self._keywords = (model, engine), self._keywords | switches
            if self._binding is not None:
                self._binding.use(engine)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the model and options, but not the tensors' contents, callbacks or stream."""
        reopen = functools.partial(type(self), on_device=self._on_device, **self._keywords)
        return reopen, (self.model, self.device, self.threads)

    def close(self) -> None:
        """Frees the sessions, weights and threads.

        Tensors that you still hold keep their values.
        """
        with self._lock:
            self._release()
            self._open = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _arrays(self, feed: Feed | None) -> list[Array]:
        """Returns the inputs' values: those of `feed`, or else those of the bound tensors."""
        if feed is None:
            binding = self._tensors()
            binding.gather()
            feed = binding.inputs
        return input_arrays(self._parts()[1].graph, self.inputs, feed)

    def run(self, feed: Feed) -> dict[str, Array]:
        """Returns new arrays for the outputs, by name.

        Any number of threads may call this at once.
        """
        engine = (self._open or self._parts())[1]
        results = engine.rerun(feed) or engine.run(self._arrays({} if feed is None else feed))
        return dict(zip(self._output_names, results))  # noqa: B905  (`strict` costs time)

    async def run_async(self, feed: Feed) -> dict[str, Array]:
        """Calls `run` on the event loop's executor. Leave the arrays alone until it ends."""
        import asyncio

        return await asyncio.to_thread(self.run, feed)

    def trace(self, feed: Feed | None = None, names: Collection[str] | None = None) -> "Trace":
        """Returns the values of the named variables, or of all, from a run of their own."""
        from lite.observing.tracing import trace

        names = None if names is None else name_list("names", names)
        return trace(self.model, self._parts()[1], self._arrays(feed), names)

    def check(self, feed: Feed | None = None) -> "list[Assertion]":
        """Returns what each of the model's AssertEqual operators finds, in a separate run."""
        from lite.observing.tracing import assertions

        return assertions(self.model, self._parts()[1], self._arrays(feed))

    def profile(self, feed: Feed | None = None, runs: int = 5) -> "Profile":
        """Times each operator in a separate session, so that ordinary runs never pay for it."""
        from lite.observing.profiling import profile

        return profile(self.model, self._parts()[1], self._arrays(feed), runs)


def reopen(network: Network, **switches: bool) -> None:
    """Gives a network new sessions with other switches.

    Its tensors and its clones do not change.
    """
    network._reopen(switches)  # noqa: SLF001


def open_rows(network: Network, names: Collection[str]) -> None:
    """Compiles now for any size on axis 0 of these inputs, so that no batch has to wait for it."""
    network._parts()[1].open_rows(names)  # noqa: SLF001


def footprint(network: Network, feed: Feed) -> Footprint:
    """Tells what running the feed would make, or raises the error that its shapes would get."""
    shapes = tuple(array.shape for array in network._arrays(feed))  # noqa: SLF001
    return network._parts()[1].footprint(shapes)  # noqa: SLF001
