"""Defines `Model`, a model file that has been read but not opened for running."""

import contextlib
import copy
import mmap
import os
import stat
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lite.arguments import name_list, require_type
from lite.errors import (
    InvalidInput,
    InvalidModel,
    ShapeError,
    UnsupportedModel,
    quoted,
    quoted_path,
    require_known,
)
from lite.execution.ort.inference import output_types
from lite.execution.storage import checked_shape
from lite.files import whole_file
from lite.frontends.graph import Input, OperatorGraph
from lite.frontends.loaded import LoadedModel, Reading, named_errors, read_file
from lite.frontends.megengine.dump.clips import clip_warnings
from lite.frontends.megengine.dump.releases import releases_named
from lite.frontends.megengine.dump.writers import Hints
from lite.frontends.onnx import Surroundings, is_onnx
from lite.frontends.onnx.side_files import Data, SideFiles
from lite.frontends.pruning import with_only
from lite.ir.dtypes import Array
from lite.metadata import Metadata
from lite.pictures.options import Pictures
from lite.program import Shape, described
from lite.tuning.record import Tuning

if TYPE_CHECKING:
    from lite.ir.graph import Graph

Source = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]

USUAL_SIZE = 64  # It suits the strides of most networks.


class TensorInfo(NamedTuple):
    """Describes an input or output at the file's input shapes.

    A size of None is open, as an ONNX file may leave it, or depends on values.
    """

    name: str
    shape: Shape
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return f"{quoted(self.name)} {described(self.dtype, self.shape)}"


def _read(source: Source, mapped: bool) -> tuple[bytes | mmap.mmap, str]:
    """Returns the model's bytes, and what to call it in an error."""
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), "the model"
    if isinstance(source, str | os.PathLike):
        if stat.S_ISCHR(os.stat(source).st_mode):
            raise InvalidModel(f"cannot load {quoted(os.fspath(source))}: it is a device")
        with open(source, "rb") as file:
            if mapped:
                with contextlib.suppress(OSError, ValueError):  # a pipe, or an empty file
                    return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), quoted_path(source)
            return file.read(), quoted_path(source)
    data = source.read() if hasattr(source, "read") and not hasattr(source, "encoding") else None
    if not isinstance(data, bytes):
        raise InvalidInput("a model is a path, bytes, or a file opened in binary mode")
    name = getattr(source, "name", None)
    return data, quoted_path(name) if isinstance(name, str) else "the model"


class Model:
    """Holds the contents of a dump or an ONNX file. Reading one needs no device.

    `decryption` names the cipher of a bare encrypted file, and `compressed` says that its weights
    are compressed; a packed model tells both itself. With `use_settings=False` a packed model's
    JSON is ignored. With `low_memory`, a path is mapped and not read. `writer` names the release
    of MegEngine that wrote the dump, such as "1.4.0", for a file that does not tell.
    """

    _outputs: tuple[TensorInfo, ...] | None = None

    def __init__(
        self,
        source: Source,
        *,
        decryption: str | None = None,
        compressed: bool = False,
        use_settings: bool = True,
        low_memory: bool = False,
        writer: str | None = None,
    ) -> None:
        model = unchecked(source, decryption, compressed, use_settings, low_memory, writer)
        self._loaded = loaded(model)
        refuse_unknown(self)

    def with_io(
        self, shapes: Mapping[str, Sequence[int]] | None = None, shape_only: Collection[str] = ()
    ) -> "Model":
        """Returns a model that shares this one's weights, with other inputs or outputs.

        `shapes` replaces the dumped shapes of some inputs. The outputs in `shape_only` are not
        computed, and give zeros of the right shape.
        """
        require_type("shapes", shapes, Mapping | None, "a dict by name")
        graph = _configured(self._loaded.graph, shapes or {}, name_list("shape_only", shape_only))
        return Model._of(replace(self._loaded, graph=graph))

    @classmethod
    def _of(cls, loaded: LoadedModel) -> "Model":
        model = object.__new__(cls)
        vars(model).update(_loaded=loaded)
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the model as the file's own bytes, so that an encrypted model stays encrypted."""
        shapes = {i.name: i.shape for i in self._loaded.graph.inputs if None not in i.shape}
        shape_only = [output.name for output in self._loaded.graph.outputs if output.shape_only]
        sides = {name: data[:] for name, data in self._loaded.side_files.items()}
        arguments = (
            self.data,
            *self._loaded.reading,
            shapes,
            shape_only,
            self._loaded.writer,
            sides,
        )
        return _restored, arguments, {"outputs": self.output_names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["outputs"] != self.output_names:
            self._loaded = loaded(with_outputs(self, state["outputs"]))

    @property
    def data(self) -> bytes:
        """Gives the file as it was read."""
        return self._loaded.data[:]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the file as it was read. An ONNX file's external weights go into it."""
        with whole_file(path) as file:
            file.write(self_contained(self))

    @property
    def inputs(self) -> tuple[TensorInfo, ...]:
        return tuple(TensorInfo(i.name, i.shape, i.dtype.numpy) for i in self._loaded.graph.inputs)

    @property
    def output_names(self) -> tuple[str, ...]:
        """Gives the outputs' names, which are known even where an operator is not supported."""
        return tuple(output.name for output in self._loaded.graph.outputs)

    @property
    def outputs(self) -> tuple[TensorInfo, ...]:
        if self._outputs is None:
            from lite.compilation import Compiler

            refuse_unknown(self)
            with self._loaded.named_errors():
                lowered = Compiler(self._loaded.graph).compile().lowered
            self._outputs = output_infos(self._loaded.graph, lowered)
        return self._outputs

    @property
    def format(self) -> str:
        """Gives the file's format, such as "v2 (mgv2)" or "ONNX opset 17"."""
        return self._loaded.file.format

    @property
    def writer(self) -> str:
        """Gives the releases of MegEngine that may have written a dump, or an ONNX producer."""
        return self._loaded.file.writer

    @property
    def extra_info(self) -> Any:
        """Gives the `extra_info` of a packed model's JSON, or None without one."""
        return self._loaded.file.settings.extra_info

    @property
    def device(self) -> str | None:
        """Gives the device that a packed model asks for."""
        kind, number = self._loaded.file.settings.device_type, self._loaded.file.settings.device_id
        return kind and ("cpu" if kind == "CPU" else f"{kind.lower()}:{number}")

    @property
    def threads(self) -> int | None:
        """Gives the number of threads that a packed model asks for."""
        return self._loaded.file.settings.threads

    @property
    def labels(self) -> list[str] | None:
        """Gives the names of the classes that a packed model or an export stores."""
        return self._loaded.metadata.labels

    @property
    def pictures(self) -> Pictures | None:
        """Gives the preprocessing that a packed model or an export stores."""
        return self._loaded.metadata.pictures

    @property
    def picture_input(self) -> str | None:
        """Gives "rgb" or "bgr" if the model takes decoded pictures, and prepares them itself."""
        return self._loaded.metadata.picture_input

    @property
    def tuning(self) -> Tuning | None:
        """Gives the tuning that a packed model stores."""
        return self._loaded.metadata.tuning

    @property
    def shape_ranges(self) -> dict[str, Any]:
        """Gives the min, opt and max shapes by input that a packed model stores."""
        return copy.deepcopy(dict(self._loaded.metadata.shape_ranges))

    @property
    def test_cases(self) -> list[dict[str, Array]]:
        """Gives the inputs of each embedded test case. Expected values are inputs `NAME:expect`."""
        names, cases = sorted(item.name for item in self.inputs), []
        for graph in self._loaded.file.test_cases:
            held = [graph.constants.get(output.variable) for output in graph.outputs]
            values = [constant.value.copy() for constant in held if constant is not None]
            if not len(held) == len(values) == len(names):
                raise InvalidModel(f"a test case of {self._loaded.label} does not match its inputs")
            cases.append(dict(zip(names, values, strict=True)))
        return cases


def unchecked(
    source: Source,
    decryption: str | None = None,
    compressed: bool = False,
    use_settings: bool = True,
    low_memory: bool = False,
    writer: str | None = None,
    side_files: Mapping[str, Data] = {},
) -> Model:
    """Reads a model as `Model` does, but lets it hold operators of unknown types."""
    require_type("decryption", decryption, str | None, "a cipher's name")
    require_type("writer", writer, str | None, "the name of a release")
    if writer is not None:
        releases_named(writer)
    data, label = _read(source, low_memory)
    reading = Reading(decryption, compressed, use_settings)
    path = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    path = os.fsdecode(path) if isinstance(path, str | os.PathLike) else None
    around = Surroundings(SideFiles(path, low_memory, side_files), output_types)
    with named_errors(label):
        file, entry = read_file(memoryview(data), reading, Hints(writer, _shapes_fit), around)
    parts = (data, label, reading, file, file.graph, writer, around.side_files.read)
    own = LoadedModel(*parts, Metadata(entry, label))
    if own.metadata.changes_inputs:
        with own.metadata.reading("picture options"):
            own = own.taking_pictures()
    return Model._of(own)  # noqa: SLF001


def with_metadata(model: Model, metadata: Metadata) -> Model:
    """Returns the model as if its file held this metadata. Its bytes and its pickle do not."""
    own = replace(loaded(model), metadata=metadata)
    is_new = metadata.changes_inputs and not loaded(model).metadata.changes_inputs
    return Model._of(own.taking_pictures() if is_new else own)  # noqa: SLF001


def untuned(model: Model) -> Model:
    """Returns the model without the tuning and the shape ranges that it stores."""
    return with_metadata(model, loaded(model).metadata.without_settings())


def self_contained(model: Model) -> Data:
    """Returns the model's bytes, which then hold an ONNX file's external weights too."""
    own = loaded(model)
    if not own.side_files:
        return own.data
    from lite.frontends.onnx.tensors import embedded

    if not is_onnx(memoryview(own.data)):
        raise InvalidInput(f"{own.label} is packed or encrypted, and needs its side files")
    if len(own.data) + sum(map(len, own.side_files.values())) >= 2**31 - 2**20:
        raise InvalidInput(f"{own.label} is too large for one file, which holds less than 2 GB")
    return embedded(own.data[:], SideFiles(known=own.side_files))


def refuse_unknown(model: Model) -> None:
    with loaded(model).named_errors():
        loaded(model).graph.refuse_unknown()


def known_fault(model: Model) -> str | None:
    """Says why the graph cannot be the network that was trained, if that shows."""
    if not (found := clip_warnings(loaded(model).graph)):
        return None
    others = f". It has {len(found)} such operators" if found[1:] else ""
    return found[0] + others


def as_dumped(model: Model) -> Model:
    """Returns a copy of the model that runs even with a known fault, as MegEngine's APIs need."""
    return Model._of(replace(loaded(model), runs_as_dumped=True))  # noqa: SLF001


def as_model(given: Model | Source, low_memory: bool = False, outputs: object = None) -> Model:
    """Returns a model that is fit to run. With `outputs`, it holds only what these need."""
    model = given if isinstance(given, Model) else unchecked(given, low_memory=bool(low_memory))
    if outputs is not None:
        model = with_outputs(model, name_list("outputs", outputs))
    refuse_unknown(model)
    if not loaded(model).runs_as_dumped and (fault := known_fault(model)):
        raise UnsupportedModel(f"cannot run {loaded(model).label}: {fault}")
    return model


def loaded(model: Model) -> LoadedModel:
    """Returns the internals of a public model. No other module reads them directly."""
    return model._loaded  # noqa: SLF001


def with_outputs(model: Model, names: Collection[str]) -> Model:
    """Returns a model that holds only what these outputs need."""
    graph = with_only(loaded(model).graph, names)
    return Model._of(replace(loaded(model), graph=graph))  # noqa: SLF001


def usual_inputs(model: Model) -> tuple[TensorInfo, ...]:
    """Returns the inputs with a size for each open axis: 1 for a batch, and else `USUAL_SIZE`."""
    shapes = loaded(model).graph.batch_of_one()
    return tuple(
        info._replace(shape=tuple(USUAL_SIZE if n is None else n for n in shape))
        for info, shape in zip(model.inputs, shapes, strict=True)
    )


def output_infos(graph: OperatorGraph, lowered: "Graph") -> tuple[TensorInfo, ...]:
    from lite.compiler.emit import plain_shape

    return tuple(
        TensorInfo(output.name, plain_shape(value), value.dtype)
        for output, value in zip(graph.outputs, lowered.outputs, strict=True)
    )


def _shapes_fit(graph: OperatorGraph) -> bool:
    """Tells whether the dumped shapes suit every operator, as far as lite can follow them."""
    from lite.compilation import Compiler

    try:
        with contextlib.suppress(UnsupportedModel):
            Compiler(graph).compile()
    except ShapeError:
        return False
    return True


def _restored(
    data: bytes,
    decryption: str | None,
    compressed: bool,
    use: bool,
    shapes: Mapping[str, Sequence[int]],
    shape_only: Collection[str],
    writer: str | None = None,
    side_files: Mapping[str, Data] = {},
) -> Model:
    model = unchecked(data, decryption, compressed, use, writer=writer, side_files=side_files)
    return model.with_io(shapes, shape_only)


def _given_shape(item: Input, shape: Sequence[int]) -> Shape:
    sizes = checked_shape(shape)
    return () if item.declared == () and sizes == (1,) else sizes  # A tensor holds a scalar so.


def _configured(
    graph: OperatorGraph, shapes: Mapping[str, Sequence[int]], shape_only: Collection[str]
) -> OperatorGraph:
    require_known("input", shapes, dict.fromkeys(item.name for item in graph.inputs))
    require_known("output", shape_only, dict.fromkeys(item.name for item in graph.outputs))
    return graph._replace(
        inputs=tuple(
            i._replace(shape=_given_shape(i, shapes[i.name])) if i.name in shapes else i
            for i in graph.inputs
        ),
        outputs=tuple(
            o._replace(shape_only=o.shape_only or o.name in shape_only) for o in graph.outputs
        ),
    )
