"""Checks the settings that are about to be packed.

Both runtimes pass over keys and names that they do not know, so a slip would go unnoticed, and
MegEngine Lite cannot load a value of a wrong type. Reading stays lenient, for the files that exist.
"""

import json
from collections.abc import Collection, Mapping
from typing import Any

from lite.errors import InvalidInput, listed, printable, quoted

# A form is a type, a tuple of the strings that may stand there, a dict of forms by key, or a list
# of the one form that its items have. `object` is for values that the runtimes do not interpret.
_PORT = {
    "name": str,
    "is_host": bool,
    "io_type": ("value", "shape"),
    "dtype": ("float32", "float16", "int32", "int16", "int8", "uint8"),
    "shape": {f"dim{axis}": int for axis in range(7)},
}
_SWITCHES = (
    "weight_preprocess fuse_preprocess fake_next_exec var_sanity_check_first_run const_shape "
    "force_dynamic_alloc force_output_dynamic_alloc no_profiling_on_shape_change"
)
_LEVELS = "jit_level comp_node_seq_record_level graph_opt_level async_exec_level"
# MegEngine Lite's manual and its struct of options have these, though its parser reads none.
_UNREAD = (
    "record_level force_output_use_user_specified_memory enable_f16_io_comp enable_nchw4 "
    "enable_nchw32 enable_nchw44 enable_nchw44_dot enable_nchw64 enable_nchw88 enable_nhwcd4"
)
_SETTINGS = {
    "name": str,
    "valid": bool,
    "version": str,
    "has_compression": bool,
    "backend": object,
    "device": {
        "type": ("CPU", "CUDA", "ATLAS", "CAMBRICON", "NPU"),
        "device_id": int,
        "number_threads": int,
        "enable_inplace_model": bool,
        "use_tensorrt": bool,
        "use_tensor_rt": object,  # as that manual spells it
    },
    "options": dict.fromkeys(_SWITCHES.split(), bool)
    | dict.fromkeys(_LEVELS.split(), int)
    | dict.fromkeys(_UNREAD.split(), object),
    "IO": {"inputs": [_PORT], "outputs": [_PORT]},
    "extra_info": object,
}
_MAY_BE_NULL = ("options", "IO", "inputs", "outputs", "shape")
_WORDS = {
    str: "text",
    bool: "true or false",
    int: "a whole number",
    dict: "an object",
    list: "a list",
}


def _wrong(place: str, wanted: str, value: object) -> InvalidInput:
    shown = printable(json.dumps(value))
    return InvalidInput(f"{quoted(place)} of the settings must be {wanted}, not {shown}")


def _require_form(value: Any, form: Any, place: str) -> None:
    kind: Any = form if isinstance(form, type) else type(form)
    if isinstance(value, float) and value.is_integer():  # as some programs write whole numbers
        value = int(value)
    if kind is tuple:
        if value not in form:
            raise _wrong(place, f"one of {listed(form)}", value)
    elif not isinstance(value, kind):
        raise _wrong(place, _WORDS[kind], value)
    elif kind is list:
        for number, item in enumerate(value):
            _require_form(item, form[0], f"{place}[{number}]")
    elif kind is dict:
        for key, item in value.items():
            inner = f"{place}.{key}".lstrip(".")
            if key not in form:
                raise InvalidInput(f"the settings cannot have {quoted(inner)}, only {listed(form)}")
            if item is not None or key not in _MAY_BE_NULL:
                _require_form(item, form[key], inner)


def _require_ports(ports: list[dict[str, Any]], role: str, names: Collection[str]) -> None:
    given = [port.get("name", "") for port in ports]
    for name, port in zip(given, ports, strict=True):
        what, shape = f"the {role} {quoted(name)}", port.get("shape") or {}
        if name not in names:
            raise InvalidInput(f"the settings name {what}, and the model has {listed(names)}")
        if given.count(name) > 1:
            raise InvalidInput(f"the settings name {what} twice")
        if shape.keys() != {f"dim{axis}" for axis in range(len(shape))}:
            raise InvalidInput(f'the settings leave out a "dim" in the shape of {what}')


def require_sound(
    document: Mapping[str, Any], inputs: Collection[str], outputs: Collection[str]
) -> None:
    """Raises an error for settings that do not load, or that hold a key or a name by mistake."""
    _require_form(dict(document), _SETTINGS, "")
    if not all(part[:1].isdecimal() for part in document["version"].split(".")[:3]):
        raise _wrong("version", 'a release such as "1.13.0"', document["version"])
    if "device" in document and "type" not in document["device"]:
        raise InvalidInput('"device" of the settings needs a "type", such as "CPU"')
    ports = document.get("IO") or {}
    _require_ports(ports.get("inputs") or [], "input", inputs)
    _require_ports(ports.get("outputs") or [], "output", outputs)
