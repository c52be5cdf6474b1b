"""Holds a network's bound input and output tensors, and ties their memory to a session."""

import contextlib
import functools
from collections.abc import Callable, Collection, Sequence

from lite.arguments import require_type
from lite.errors import InvalidInput, no_such, quoted
from lite.execution.engine import Engine, Shapes
from lite.execution.ort import cuda
from lite.execution.ort.providers import memory_of
from lite.execution.ort.session import Session
from lite.execution.storage import Gate, Storage
from lite.ir.dtypes import Array
from lite.model import TensorInfo
from lite.network.feeds import wrong_dtype
from lite.program import Shape, described
from lite.tensor import Tensor, storage_of


def lookup(role: str, tensors: dict[str, Tensor], name: str) -> Tensor:
    require_type("name", name, str, "a string")
    if name not in tensors:
        raise no_such(role, name, tensors)
    return tensors[name]


def _at_first(
    engine: Engine, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]
) -> tuple[Sequence[TensorInfo], Sequence[TensorInfo]]:
    """Returns the inputs and outputs as their tensors start. An open batch starts with one item."""
    if not engine.graph.has_open_sizes:
        return inputs, outputs
    shapes = engine.graph.batch_of_one()
    if all(None not in shape for shape in shapes):
        from lite.compiler.emit import plain_shape

        with contextlib.suppress(InvalidInput):  # The caller will set other shapes.
            pairs = zip(outputs, engine.compile_checked(shapes).lowered.outputs, strict=True)
            outputs = [info._replace(shape=plain_shape(y)) for info, y in pairs]
    return [info._replace(shape=own) for info, own in zip(inputs, shapes, strict=True)], outputs


def _as_declared(engine: Engine, arrays: list[Array]) -> list[Array]:
    """Views the one element of a scalar input's tensor as a scalar."""
    pairs = zip(engine.graph.inputs, arrays, strict=True)
    return [x.reshape(()) if item.declared == () and x.shape == (1,) else x for item, x in pairs]


class Binding:
    def __init__(
        self,
        engine: Engine,
        inputs: Sequence[TensorInfo],
        outputs: Sequence[TensorInfo],
        on_device: Collection[str],
    ) -> None:
        self._engine, self._infos = engine, inputs
        self.input_gate, self.output_gate = Gate(), Gate()
        self.input_gate.stream = self.output_gate.stream = engine.settings.stream
        first_inputs, first_outputs = _at_first(engine, inputs, outputs)
        self.inputs = {i.name: self._tensor("input", i, i.name in on_device) for i in first_inputs}
        self.outputs = {
            o.name: self._tensor("output", o, o.name in on_device) for o in first_outputs
        }
        self.items: dict[str, list[Tensor]] = {}  # of the inputs that are given item by item
        for item in engine.graph.inputs:
            if item.default is not None and (
                item.default.shape == item.shape or engine.graph.is_onnx
            ):
                self.inputs[item.name].copy_from(item.default)
        self._inputs = list(map(storage_of, self.inputs.values()))
        self._outputs = list(map(storage_of, self.outputs.values()))
        # Unless the outputs' sizes depend on values, one run tells them for the runs after it.
        self._follows_shapes = all(None not in info.shape for info in outputs)
        self._learned: dict[Shapes, list[Shape]] = {}
        self.use(engine)

    def __del__(self) -> None:
        self.input_gate.stream = self.output_gate.stream = None  # the tensors may outlive it

    def use(self, engine: Engine) -> None:
        """Makes `engine` compute the tensors from the next run on."""
        self._engine = engine
        self._bound: list[tuple[Storage, Array | None]] = [
            (storage, None) for storage in (*self._inputs, *self._outputs)
        ]
        self._indirect = functools.partial(_compute_and_copy, engine, self._inputs, self._outputs)
        self.compute: Callable[[], None] = self._indirect

    def _tensor(self, role: str, info: TensorInfo, on_device: bool) -> Tensor:
        device = memory_of(self._engine.settings.device)
        shape = () if None in info.shape else [size or 0 for size in info.shape or (1,)]
        pinned = device.kind != "cpu" and not on_device
        tensor = Tensor(shape, info.dtype, device=str(device), pinned=pinned)
        storage = storage_of(tensor)
        storage.label, storage.required_dtype = f"{role} {quoted(info.name)}", info.dtype.name
        storage.gate = self.input_gate if role == "input" else self.output_gate
        return tensor

    def split(self, name: str) -> list[Tensor]:
        whole = lookup("input", self.inputs, name)
        if name not in self.items:
            info = TensorInfo(name, (1, *whole.shape[1:]), whole.dtype)
            count = whole.shape[0] if whole.shape else 0
            on_gpu = storage_of(whole).on_gpu
            self.items[name] = [self._tensor("input", info, on_gpu) for _ in range(count)]
        return self.items[name]

    def gather(self) -> None:
        for name, items in self.items.items():
            if len({(item.shape, item.dtype) for item in items}) != 1:
                shown = ", ".join(described(item.dtype, item.shape) for item in items)
                raise InvalidInput(f"the items of input {quoted(name)} must be alike: {shown}")
            storage_of(self.inputs[name]).store(Tensor.concat(items, device="cpu").numpy())

    def is_current(self) -> bool:
        for storage, data in self._bound:  # noqa: SIM110  (a generator costs a microsecond)
            if storage.data is not data:
                return False
        return True

    def renew(self) -> bool:
        """Ties the tensors' present memory to the session for their shapes.

        Returns whether the shapes are known to suit the model, with no run.
        """
        arrays = _as_declared(self._engine, [storage.data for storage in self._inputs])
        for info, storage in zip(self._infos, self._inputs, strict=True):
            if storage.data.dtype != info.dtype:
                raise wrong_dtype(info, storage.data)
            if not storage.shape:
                raise InvalidInput(f"input {quoted(info.name)} has no shape")
        given = tuple(array.shape for array in arrays)
        session = self._engine.session(given)
        ports, direct = session.program.outputs, None
        shapes = self._learned.get(given) or [port.shape for port in ports]
        is_known = all(None not in shape for shape in shapes)
        if is_known and not self._engine.is_run_rare:
            for port, shape, storage in zip(ports, shapes, self._outputs, strict=True):
                storage.resize(tuple(size or 0 for size in shape or (1,)), port.dtype)
            pairs = zip(ports, self._outputs, strict=True)
            results = [s.owned() if port.shape else s.owned().reshape(()) for port, s in pairs]
            direct = session.bind(arrays, results)
        elif is_known or self._follows_shapes:
            direct = functools.partial(
                _learn, self._indirect, given, self._outputs, self._learned, self._bound
            )
        self.compute = direct or self._indirect
        self._bound[:] = [(storage, storage.data) for storage in (*self._inputs, *self._outputs)]
        return all(None not in port.shape for port in session.program.inputs)


def _learn(
    compute: Callable[[], None],
    given: Shapes,
    outputs: list[Storage],
    learned: dict[Shapes, list[Shape]],
    bound: list[tuple[Storage, Array | None]],
) -> None:
    """Computes the outputs, and has the next run bind outputs of the shapes that came out."""
    compute()
    learned.clear()
    learned[given] = [storage.shape for storage in outputs]
    bound[0] = (bound[0][0], None)


def _compute_and_copy(engine: Engine, inputs: list[Storage], outputs: list[Storage]) -> None:
    results = None
    if any(storage.on_gpu for storage in (*inputs, *outputs)):
        results = engine.run_by(_as_declared(engine, [s.data for s in inputs]), Session.run_on_gpu)
    if results is None:
        results = engine.run(_as_declared(engine, [storage.on_host() for storage in inputs]))
    for storage, result in zip(outputs, results, strict=True):
        stays = storage.on_gpu and storage.data.flags.c_contiguous
        if isinstance(result, cuda.DeviceArray) and not stays:
            result = cuda.download(engine.settings.device.number, result)
        storage.store(result if result.ndim else result.reshape(1))
