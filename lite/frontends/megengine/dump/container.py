"""Opens whatever surrounds a dump: packing, encryption and embedded test cases."""

import struct
from typing import NamedTuple

from lite.errors import InvalidModel, UnsupportedModel, quoted
from lite.frontends.megengine.dump import ciphers
from lite.frontends.megengine.dump.diagnosis import diagnose
from lite.frontends.megengine.dump.flatbuffer import Buffer, Damaged
from lite.frontends.megengine.dump.formats import is_dump, read_dump
from lite.frontends.megengine.dump.input_order import listed_order
from lite.frontends.megengine.dump.settings import PackSettings, read_settings
from lite.frontends.megengine.dump.writers import Hints
from lite.frontends.megengine.graph import OperatorGraph

PACKED = b"packed_model"
_WITH_TESTS = b"mgbtest0"
_NO_HINTS = Hints()


class ModelFile(NamedTuple):
    graph: OperatorGraph
    format: str
    writer: str
    settings: PackSettings
    test_cases: tuple[OperatorGraph, ...]  # each gives the model's inputs, sorted by name
    encrypted: bool


def read_model(
    data: memoryview,
    decryption: str | None = None,
    compressed: bool = False,
    use_settings: bool = True,
    hints: Hints = _NO_HINTS,
) -> ModelFile:
    settings, cipher = PackSettings(), decryption or "NONE"
    if data[: len(PACKED)] == PACKED:
        data, cipher, settings = _unpack(data[len(PACKED) :], use_settings)
    data = _plain(data, cipher)
    if settings.compressed is not None:
        compressed = settings.compressed
    case_count = 0
    if data[:8] == _WITH_TESTS:
        case_count, data = struct.unpack_from("<I", data, 8)[0], data[12:]
    dump = read_dump(data, compressed, hints)
    cases: list[OperatorGraph] = []
    at = dump.size
    for _ in range(case_count):
        if not is_dump(data[at:]):
            raise InvalidModel(
                f"the file is cut short: it has {len(cases)} of its {case_count:,} test cases. "
                "Copy or download it again"
            )
        case = read_dump(data[at:], compressed, _NO_HINTS)
        cases.append(case.graph)
        at += case.size
    graph = _in_listed_order(dump.graph, settings)
    return ModelFile(graph, dump.format, dump.writer, settings, tuple(cases), cipher != "NONE")


def _is_model(data: memoryview) -> bool:
    return is_dump(data) or (data[:8] == _WITH_TESTS and len(data) >= 12)


def _plain(data: memoryview, cipher: str) -> memoryview:
    try:
        plain = ciphers.decrypt(data, cipher)
        if not _is_model(plain):
            raise InvalidModel(diagnose(data)) if cipher == "NONE" else ciphers.wrong_key(cipher)
    except InvalidModel:
        if not _is_model(data):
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
        if parser != "LITE_default":
            raise UnsupportedModel(
                f"its settings need the parser {quoted(parser)}, and lite has only LITE_default. "
                "Load it without its settings"
            )
        plain = ciphers.decrypt(memoryview(text), info_cipher or "NONE")
        settings = read_settings(bytes(plain), name or "")
    return dump, cipher or "NONE", settings


def _in_listed_order(graph: OperatorGraph, settings: PackSettings) -> OperatorGraph:
    inputs = {item.name: item for item in graph.inputs}
    rank = {name: place for place, name in enumerate(settings.first_outputs)}
    return graph._replace(
        inputs=tuple(
            inputs[name]._replace(shape=settings.input_shapes.get(name, inputs[name].shape))
            for name in listed_order(list(inputs))
        ),
        outputs=tuple(sorted(graph.outputs, key=lambda output: rank.get(output.name, len(rank)))),
    )
