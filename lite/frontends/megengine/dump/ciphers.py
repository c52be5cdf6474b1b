"""Holds the built-in ciphers and those that users register. Plain bytes stay in memory."""

import os
import struct
import threading
from collections.abc import Callable, Collection, Mapping

from lite.arguments import as_bytes, require_function, require_type
from lite.errors import Error, InvalidInput, InvalidModel, quoted
from lite.frontends.megengine.dump import rc4

Bytes = bytes | bytearray | memoryview
Decrypt = Callable[[memoryview, bytes], Bytes]

_RC4_KEY = struct.pack("<QQ", 0x686B66676A65696C, 0x7A7B7D78797E7F7C)


class _WrongKey(InvalidModel):
    pass


def looks_like_aes(data: memoryview) -> bool:
    """Tells whether the data is an IV, whole blocks, and a plain length that fits them."""
    padding = len(data) - 24 - int.from_bytes(data[-8:], "big")
    return len(data) >= 40 and len(data) % 16 == 8 and 0 <= padding <= 16


def _aes(data: memoryview, key: bytes) -> Bytes:
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    if not looks_like_aes(data):
        raise InvalidModel("it is cut short, or was not encrypted with AES_default")
    cipher = Cipher(algorithms.AES(_key_start(key, 32)), modes.CBC(bytes(data[:16])))
    plain = memoryview(cipher.decryptor().update(data[16:-8]))
    return plain[: int.from_bytes(data[-8:], "big")]


def _key_start(key: bytes, size: int) -> bytes:
    if len(key) < size:
        raise InvalidInput(f"the cipher needs a key of {size} bytes, and its key has {len(key)}")
    return key[:size]


def _rc4_parts(data: memoryview, key: bytes) -> tuple[memoryview, int, int]:
    if len(data) < 16 or len(data) % 8:
        raise InvalidModel("it is cut short, or was not encrypted with an RC4 cipher")
    hash_key, stream_key = struct.unpack("<QQ", _key_start(key, 16))
    return memoryview(bytearray(data)), hash_key, stream_key


def _fast_rc4(data: memoryview, key: bytes) -> Bytes:
    work, hash_key, stream_key = _rc4_parts(data, key)
    body = work[:-8]
    if rc4.digest(body, hash_key) != int.from_bytes(work[-8:], "little"):
        raise _WrongKey
    rc4.apply_stream(body, stream_key)
    return body


def _double_rc4(data: memoryview, key: bytes) -> Bytes:
    work, hash_key, stream_key = _rc4_parts(data, key)
    rc4.apply_stream(work, stream_key)
    body = work[:-8]
    inner_key = int.from_bytes(work[-8:], "little") ^ rc4.digest(body, hash_key)
    rc4.apply_stream(body, inner_key)
    if rc4.digest(body, hash_key) != inner_key:
        raise _WrongKey
    return body


def _to_aes(plain: bytes, key: bytes) -> bytes:
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    padding, iv = 16 - len(plain) % 16, os.urandom(16)
    cipher = Cipher(algorithms.AES(_key_start(key, 32)), modes.CBC(iv))
    blocks = cipher.encryptor().update(plain + bytes([padding]) * padding)
    return iv + blocks + len(plain).to_bytes(8, "big")


def _to_fast_rc4(plain: bytes, key: bytes) -> bytes:
    work, hash_key, stream_key = _rc4_parts(memoryview(plain + bytes(-len(plain) % 8 + 8)), key)
    rc4.apply_stream(work[:-8], stream_key)
    work[-8:] = rc4.digest(work[:-8], hash_key).to_bytes(8, "little")
    return bytes(work)


def _to_double_rc4(plain: bytes, key: bytes) -> bytes:
    work, hash_key, stream_key = _rc4_parts(memoryview(plain + bytes(-len(plain) % 8 + 8)), key)
    inner_key = rc4.digest(work[:-8], hash_key)
    rc4.apply_stream(work[:-8], inner_key)
    work[-8:] = (inner_key ^ rc4.digest(work[:-8], hash_key)).to_bytes(8, "little")
    rc4.apply_stream(work, stream_key)
    return bytes(work)


_INVERSES: dict[Decrypt, Callable[[bytes, bytes], bytes]] = {
    _aes: _to_aes,
    _fast_rc4: _to_fast_rc4,
    _double_rc4: _to_double_rc4,
}
_lock = threading.Lock()
_ciphers: dict[str, tuple[Decrypt, bytes]] = {
    "AES_default": (_aes, bytes(range(32))),
    "RC4_default": (_double_rc4, _RC4_KEY),
    "SIMPLE_FAST_RC4_default": (_fast_rc4, _RC4_KEY),
}
BUILT_IN = tuple(_ciphers)


def names() -> str:
    return ", ".join(list(_ciphers))


def registered(wanted: Collection[str | None]) -> dict[str, tuple[Decrypt, bytes]]:
    """Returns the function and key of each of these names that is registered, for `restore`."""
    with _lock:
        return {name: entry for name, entry in _ciphers.items() if name in wanted}


def restore(entries: Mapping[str, tuple[Decrypt, bytes]]) -> None:
    with _lock:
        _ciphers.update(entries)


def register_cipher(name: str, decrypt: Decrypt, key: bytes = b"") -> None:
    """Lets models name a cipher of your own. `decrypt(data, key)` returns the plain bytes."""
    require_type("name", name, str, "a string")
    require_function("decrypt", decrypt)
    key = as_bytes("key", key)
    with _lock:
        if name in _ciphers:
            raise InvalidInput(f"the decryption method {quoted(name)} is already registered")
        _ciphers[name] = (decrypt, key)


def update_cipher(name: str, *, decrypt: Decrypt | None = None, key: bytes | None = None) -> None:
    """Replaces the key or the function of a registered or built-in cipher, for later loads."""
    require_type("name", name, str, "a string")
    require_function("decrypt", decrypt, optional=True)
    key = None if key is None else as_bytes("key", key)
    with _lock:
        if name not in _ciphers:
            raise InvalidInput(f"there is no decryption method {quoted(name)}; there are {names()}")
        old_decrypt, old_key = _ciphers[name]
        _ciphers[name] = (decrypt or old_decrypt, old_key if key is None else key)


def can_encrypt(name: str) -> bool:
    return name in _ciphers and _ciphers[name][0] in _INVERSES


def encrypt(data: bytes, name: str) -> bytes:
    """Encrypts data with a built-in cipher and its present key."""
    require_type("name", name, str, "a string")
    data = as_bytes("data", data)
    known = {n: entry for n, entry in list(_ciphers.items()) if entry[0] in _INVERSES}
    if name not in known:
        raise InvalidInput(f"lite cannot encrypt with {quoted(name)}, only {', '.join(known)}")
    if not data:
        raise InvalidInput("there is nothing to encrypt")
    function, key = known[name]
    return _INVERSES[function](data, key)


def wrong_key(name: str) -> InvalidModel:
    return InvalidModel(
        f"decrypting it with {quoted(name)} gives no model: the key or the method is wrong, "
        "or the file is damaged"
    )


def decrypt(data: memoryview, name: str) -> memoryview:
    if name == "NONE":
        return data
    if name not in _ciphers:
        raise InvalidModel(
            f"it needs the decryption method {quoted(name)}, which is not registered. "
            f"Registered are {names()}"
        )
    function, key = _ciphers[name]
    try:
        return memoryview(function(data, key)).cast("B").toreadonly()
    except _WrongKey:
        raise wrong_key(name) from None
    except Error:
        raise
    except Exception as error:
        raise InvalidModel(f"the decryption method {quoted(name)} failed: {error!r}") from error
