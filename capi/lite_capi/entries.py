"""Makes a Python function the body of the C function of its name."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import lite
from lite_capi._core import ffi, lib

Pointer = Any  # refused if it is NULL
Nullable = Annotated[Any, "may be NULL"]
Struct = Any  # passed by value, and valid only during the call

_Body = TypeVar("_Body", bound=Callable[..., int | None])

DONE = 1  # not 0, which cffi returns by itself when it cannot reach a body

defined: dict[str, Any] = {}
reporters: list[Callable[[int, bytes], object]] = []  # each front's way to record an error

# The first that fits counts. This package raises ValueError for a bad handle, pointer or number.
_KINDS = (
    (lite.InvalidModel, lib.LITE_ERROR_INVALID_MODEL),
    (lite.UnsupportedModel | NotImplementedError, lib.LITE_ERROR_UNSUPPORTED),
    (lite.InvalidInput | ValueError, lib.LITE_ERROR_INVALID_INPUT),
    (lite.DeviceUnavailable, lib.LITE_ERROR_DEVICE_UNAVAILABLE),
    (lite.OutOfMemory | MemoryError, lib.LITE_ERROR_OUT_OF_MEMORY),
    (lite.RunFailed, lib.LITE_ERROR_RUN_FAILED),
    (OSError, lib.LITE_ERROR_FILE),
)


def text(pointer: Pointer) -> str:
    return str(ffi.string(pointer).decode("utf-8", "surrogateescape"))


def _report(name: str, error: BaseException) -> None:
    message = f"{name}: {str(error) or type(error).__name__}".replace("\0", "\\0")
    kind = next((kind for cls, kind in _KINDS if isinstance(error, cls)), lib.LITE_ERROR_OTHER)
    for report in reporters:
        report(kind, message.encode("utf-8", "backslashreplace"))


def entry(body: _Body) -> _Body:
    """Makes `body` a C function that returns 0, or -1 with the message of whatever it raises.

    Pointers are checked for NULL, and a parameter annotated `str` is decoded. A body that takes no
    pointer may return DONE or more, and then runs with no wrapper, which saves a tiny model's time.
    """
    name = body.__name__
    function = getattr(lib, name)
    signature = inspect.signature(body)
    parameters = signature.parameters.values()
    pointers = [
        (index, parameter.name, parameter.annotation is str)
        for index, (parameter, ctype) in enumerate(
            zip(parameters, ffi.typeof(function).args, strict=True)
        )
        if ctype.kind in ("pointer", "function") and parameter.annotation is not Nullable
    ]

    def plain(*arguments: Any) -> int:
        body(*arguments)
        return DONE

    def checked(*arguments: Any) -> int:
        values = list(arguments)
        for index, label, is_text in pointers:
            if not values[index]:
                raise ValueError(f"{label} is NULL")
            if is_text:
                values[index] = text(values[index])
        body(*values)
        return DONE

    attach = ffi.def_extern(name, error=-1, onerror=lambda _, error, __: _report(name, error))
    attach(checked if pointers else body if signature.return_annotation is int else plain)
    defined[name] = function
    return body
