"""Writes the C that follows from the headers: the front's exports and the core's cffi module."""

import re
from pathlib import Path
from typing import NamedTuple

SOURCES = Path(__file__).parent
HEADERS = [
    SOURCES.parent / "include" / "lite-c" / f"{name}_c.h"
    for name in ("common_enum", "tensor", "network", "global")
]

# Written out in errors.c and config.c. They need no Python, or end in LITE_make_network.
_FRONT_ONLY = {
    "LITE_get_version",
    "LITE_get_last_error",
    "LITE_get_last_error_code",
    "LITE_get_last_error_kind",
    "LITE_clear_last_error",
    "default_config",
    "default_network_io",
    "LITE_make_default_network",
    "LITE_make_network_config",
}
# config.c and passes.c export these, and call the generated functions under other names.
_RENAMED = {f"LITE_{name}": f"core_{name}" for name in ("make_network", "forward", "wait")}
_PROTOTYPE = re.compile(r"LITE_API [^(]*?(\w+)\(([^)]*)\);")


class Function(NamedTuple):
    name: str
    parameters: str


def _declarations(*headers: Path) -> str:
    """Without comments and the preprocessor, which cffi does not read."""
    text = "".join(header.read_text("utf-8") for header in headers)
    text = re.sub(r"/\*.*?\*/|#ifdef __cplusplus.*?#endif", "", text, flags=re.DOTALL)
    return re.sub(r"^#(?!define \w+ \d+$).*", "", text, flags=re.MULTILINE)


def core_functions() -> list[Function]:
    found = _PROTOTYPE.findall(_declarations(*HEADERS))
    return [Function(name, " ".join(p.split())) for name, p in found if name not in _FRONT_ONLY]


def write_exports(path: Path) -> None:
    functions = core_functions()
    lines = ['#include "front.h"', "LiteEntry entries[ENTRY_COUNT] = {"]
    lines += [f'    {{"{function.name}", NULL}},' for function in functions]
    lines += ["};"]
    for index, (name, parameters) in enumerate(functions):
        arguments = ", ".join(re.findall(r"[ *](\w+)(?:,|$)", parameters))
        networks = re.findall(r"LiteNetwork (\w+)", parameters)
        lines += [
            f"int {_RENAMED.get(name, name)}({parameters}) {{",
            *(f"    forget_pass({network});" for network in networks),
            "    FloatState callers;",
            "    if (!enter(&callers)) return -1;",
            f"    int (*in_core)({parameters}) = entries[{index}].function;",
            f"    return leave(&callers, {index}, in_core({arguments}));",
            "}",
        ]
    path.write_text("\n".join(lines) + "\n", "utf-8")


def write_core(path: Path) -> None:
    import cffi

    types = _PROTOTYPE.sub("", _declarations(*HEADERS, SOURCES / "core.h"))
    # Handles are keys of a table, so the core takes them as the numbers that they are.
    types = re.sub(r"typedef void\* (LiteTensor|LiteNetwork);", r"typedef uintptr_t \1;", types)
    ffi = cffi.FFI()
    ffi.cdef(types + 'extern "Python" void settle(void);')
    ffi.cdef("".join(f'extern "Python" int {name}({p});' for name, p in core_functions()))
    ffi.set_source("lite_capi._core", "#include <stdint.h>\n" + types)
    ffi.emit_c_code(str(path))
