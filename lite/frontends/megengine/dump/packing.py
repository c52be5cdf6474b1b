"""Writes MegEngine Lite's packed container, which `container.py` reads."""

import flatbuffers

from lite.arguments import as_bytes, require_type
from lite.errors import InvalidInput
from lite.frontends.megengine.dump import ciphers
from lite.frontends.megengine.dump.container import PACKED
from lite.frontends.megengine.dump.settings import parsed
from lite.metadata import KEY, PARSER, Metadata

_ALIGNMENT = 16  # of the dump and the other contents


def _contents(builder: flatbuffers.Builder, data: bytes) -> int | None:
    if not data:
        return None
    builder.Prep(_ALIGNMENT, len(data))
    return int(builder.CreateByteVector(data))


def _table(builder: flatbuffers.Builder, *fields: int | bool | None) -> int:
    """Writes a table. Each field is an offset, a boolean, or None to leave it out."""
    builder.StartObject(len(fields))
    for slot, field in enumerate(fields):
        if isinstance(field, bool):
            builder.PrependBoolSlot(slot, field, None)
        elif field is not None:
            builder.PrependUOffsetTRelativeSlot(slot, field, 0)
    return int(builder.EndObject())


def pack(
    dump: bytes,
    settings: bytes = b"",
    *,
    cipher: str | None = None,
    settings_cipher: str | None = None,
    kernel_cache: bytes = b"",
) -> bytes:
    """Returns a packed model that holds these bytes as they are. It only names the ciphers.

    `settings` is the JSON. The model takes its name from there.
    """
    dump, settings = as_bytes("dump", dump), as_bytes("settings", settings)
    kernel_cache = as_bytes("kernel_cache", kernel_cache)
    require_type("cipher", cipher, str | None, "a cipher's name")
    require_type("settings_cipher", settings_cipher, str | None, "a cipher's name")
    if dump.startswith(PACKED):
        raise InvalidInput("the model is packed already")
    if (size := len(dump) + len(settings) + len(kernel_cache)) >= 2**31 - 2**16:
        raise InvalidInput("a packed model holds less than 2 GB")
    plain = ciphers.decrypt(memoryview(settings), settings_cipher or "NONE") if settings else b"{}"
    document = parsed(bytes(plain))
    name = str(document.get("name", "model"))
    parser = PARSER if Metadata(document.get(KEY)).changes_inputs else "LITE_default"
    methods = (settings_cipher or "NONE", parser, cipher or "NONE", "LITE_parse_cache")
    builder = flatbuffers.Builder(size + 1024)
    stored = _table(builder, _contents(builder, dump))
    extras = _contents(builder, settings), _contents(builder, kernel_cache)
    info = _table(builder, *extras) if any(extras) else None
    texts = [builder.CreateString(text, errors="replace") for text in (name, *methods)]
    header = _table(builder, *texts, True)  # the cache is a fast-run cache, not an OpenCL one
    model = _table(builder, header, info, stored)
    builder.StartVector(4, 1, 4)
    builder.PrependUOffsetTRelative(model)
    builder.Finish(_table(builder, builder.EndVector()))
    return PACKED + bytes(builder.Output())
