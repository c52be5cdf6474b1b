"""Opens whatever surrounds a model: packing, encryption, and a dump's embedded test cases."""

import struct
from collections.abc import Callable
from typing import NamedTuple

from lite.errors import InvalidModel, UnsupportedModel, quoted
from lite.frontends.graph import OperatorGraph
from lite.frontends.megengine.dump import ciphers
from lite.frontends.megengine.dump.diagnosis import diagnose
from lite.frontends.megengine.dump.flatbuffer import Buffer, Damaged
from lite.frontends.megengine.dump.formats import is_dump, read_dump
from lite.frontends.megengine.dump.input_order import listed_order
from lite.frontends.megengine.dump.settings import PackSettings, read_settings
from lite.frontends.megengine.dump.writers import Hints
from lite.metadata import PARSER

PACKED = b"packed_model"
_WITH_TESTS = b"mgbtest0"


class ModelFile(NamedTuple):
    graph: OperatorGraph
    format: str
    writer: str
    settings: PackSettings
    test_cases: tuple[OperatorGraph, ...]  # each gives the model's inputs, sorted by name
    cipher: str | None  # that of its weights
    plain: memoryview  # the dump or the ONNX file, unpacked and decrypted


class Contents(NamedTuple):
    """Holds the plain bytes of a model, and what its container says of it."""

    data: memoryview
    settings: PackSettings
    cipher: str | None


def holds_dump(data: memoryview) -> bool:
    return is_dump(data) or (data[:8] == _WITH_TESTS and len(data) >= 12)


def without_test_header(data: memoryview) -> memoryview:
    """Skips the count of embedded test cases, if there is one. The model's own dump follows it."""
    return data[12:] if data[:8] == _WITH_TESTS else data


def opened(
    data: memoryview,
    decryption: str | None,
    use_settings: bool,
    is_model: Callable[[memoryview], bool],
) -> Contents:
    """Unpacks and decrypts a file. `is_model` recognises the bytes that must come of that."""
    settings, cipher = PackSettings(), decryption or "NONE"
    if data[: len(PACKED)] == PACKED:
        data, cipher, settings = _unpack(data[len(PACKED) :], use_settings)
    return Contents(_plain(data, cipher, is_model), settings, None if cipher == "NONE" else cipher)


def read_dumps(contents: Contents, compressed: bool, hints: Hints) -> ModelFile:
    """Reads a dump, and the dumps of its test cases."""
    data, settings, cipher = contents
    if settings.compressed is not None:
        compressed = settings.compressed
    case_count = struct.unpack_from("<I", data, 8)[0] if data[:8] == _WITH_TESTS else 0
    data = without_test_header(data)
    dump = read_dump(data, compressed, hints)
    cases: list[OperatorGraph] = []
    at = dump.size
    for _ in range(case_count):
        if not is_dump(data[at:]):
            raise InvalidModel(
                f"the file is cut short: it has {len(cases)} of its {case_count:,} test cases. "
                "Copy or download it again"
            )
        case = read_dump(data[at:], compressed, Hints())
        cases.append(case.graph)
        at += case.size
    inputs = {item.name: item for item in dump.graph.inputs}
    graph = dump.graph._replace(inputs=tuple(inputs[name] for name in listed_order(list(inputs))))
    graph = with_settings(graph, settings)
    return ModelFile(graph, dump.format, dump.writer, settings, tuple(cases), cipher, contents.data)


def _plain(data: memoryview, cipher: str, is_model: Callable[[memoryview], bool]) -> memoryview:
    try:
        plain = ciphers.decrypt(data, cipher)
        if not is_model(plain):
            raise InvalidModel(diagnose(data)) if cipher == "NONE" else ciphers.wrong_key(cipher)
    except InvalidModel:
        if not is_model(data):
            raise
        raise InvalidModel(
            f"it is not encrypted, yet the decryption method {quoted(cipher)} is named"
        ) from None
    return plain


def _unpack(data: memoryview, use_settings: bool) -> tuple[memoryview, str, PackSettings]:
    """Returns a packed model's stored dump, the name of its cipher, and its settings."""
    try:
        models = Buffer(data).root().tables(0)
        if len(models) != 1:
            raise Damaged(f"it holds {len(models)} models")
        header = models[0].required(0, "its header")
        name, info_cipher, parser, cipher = (header.string(slot) for slot in range(4))
        info = models[0].table(1)
        text = info.raw(0) if info and use_settings else b""
        dump = models[0].required(2, "its model").raw(0)
    except Damaged as error:
        raise InvalidModel(
            f"the packed model is cut short or damaged ({error}). Copy or download it again"
        ) from None
    settings = PackSettings()
    if text:
        if parser not in ("LITE_default", PARSER):
            raise UnsupportedModel(
                f"its settings need the parser {quoted(parser)}, and lite has only LITE_default. "
                "Load it without its settings"
            )
        plain = ciphers.decrypt(memoryview(text), info_cipher or "NONE")
        settings = read_settings(bytes(plain), name or "")
    return dump, cipher or "NONE", settings


def with_settings(graph: OperatorGraph, settings: PackSettings) -> OperatorGraph:
    """Gives a graph the input shapes and the order of outputs that a packed model asks for."""
    rank = {name: place for place, name in enumerate(settings.first_outputs)}
    return graph._replace(
        inputs=tuple(
            item._replace(shape=settings.input_shapes.get(item.name, item.shape))
            for item in graph.inputs
        ),
        outputs=tuple(sorted(graph.outputs, key=lambda output: rank.get(output.name, len(rank)))),
    )
