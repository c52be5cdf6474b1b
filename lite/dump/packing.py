"""Writes MegEngine Lite's packed container, which `container.py` reads."""

import struct

from lite.dump import ciphers
from lite.dump.container import PACKED
from lite.dump.settings import parsed
from lite.errors import InvalidInput

# A table is a tuple of fields by slot, and a vector of tables is a list.
_Child = str | bytes | tuple["_Child | bool | None", ...] | list["_Child"]


def _write(out: bytearray, item: _Child) -> int:
    """Append `item`, then what it refers to. Returns where it starts."""
    if isinstance(item, str | bytes):
        data = item.encode(errors="replace") if isinstance(item, str) else item
        out += bytes(-(len(out) + 4) % 16)
        start = len(out)
        out += struct.pack("<I", len(data)) + data + b"\0"
        return start
    out += bytes(-len(out) % 4)
    head = len(item)
    if isinstance(item, tuple):
        table = len(out)
        places = [0 if field is None else 4 + 4 * slot for slot, field in enumerate(item)]
        out += struct.pack(f"<{2 + len(item)}H", 4 + 2 * len(item), 4 + 4 * len(item), *places)
        out += bytes(-len(out) % 4)
        head = len(out) - table
    start = len(out)
    out += struct.pack("<I", head) + bytes(4 * len(item))
    for slot, field in enumerate(item):
        place = start + 4 + 4 * slot
        if field is not None:
            number = field if isinstance(field, bool) else _write(out, field) - place
            struct.pack_into("<I", out, place, number)
    return start


def pack(
    dump: bytes,
    settings: bytes = b"",
    *,
    cipher: str | None = None,
    settings_cipher: str | None = None,
    kernel_cache: bytes = b"",
) -> bytes:
    """A packed model that holds these bytes as they are: the ciphers are only named in it.

    `settings` is the JSON. The model takes its name from there.
    """
    if dump.startswith(PACKED):
        raise InvalidInput("the model is packed already")
    if len(dump) + len(settings) + len(kernel_cache) >= 2**31 - 2**16:
        raise InvalidInput("a packed model holds less than 2 GB")
    plain = ciphers.decrypt(memoryview(settings), settings_cipher or "NONE") if settings else b"{}"
    name = str(parsed(bytes(plain)).get("name", "model"))
    methods = (settings_cipher or "NONE", "LITE_default", cipher or "NONE", "LITE_parse_cache")
    header = (name, *methods, True)  # the cache is a fast-run cache, not an OpenCL one
    info = (settings or None, kernel_cache or None) if settings or kernel_cache else None
    out = bytearray(4)
    struct.pack_into("<I", out, 0, _write(out, ([(header, info, (dump,))],)))
    return PACKED + out
