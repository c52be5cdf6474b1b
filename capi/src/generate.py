"""This module writes the front's exports and the core's cffi module from the C headers.

Run as a script, it writes the C++ headers' own declarations, which are kept in the repository.
"""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

SOURCES = Path(__file__).parent
HEADERS = [
    SOURCES.parent / "include" / "lite-c" / f"{name}_c.h"
    for name in ("common_enum", "tensor", "network", "global")
]

# errors.c and config.c define these, which need no Python, or end in LITE_make_network.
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
# config.c and runs.c export these, and call the generated functions under other names.
_RENAMED = {f"LITE_{name}": f"core_{name}" for name in ("make_network", "forward", "wait")}
FOR_CPP = SOURCES.parent / "include" / "lite" / "detail" / "c_api.h"
_CPP_FRAME = """\
// The C API as the C++ headers call it. capi/src/generate.py writes this file: do not edit it.
//
// A program for MegEngine's C++ APIs may have a LiteNetwork or a default_config of its own, so
// these names stay in a namespace. Each function has the symbol of its twin in lite-c, which a
// program may include as well.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "../../lite-c/common_enum_c.h"
#include "../../lite-c/macro.h"

#define LITE_IMPORT(name, ...) name(__VA_ARGS__) __asm__(#name)

namespace lite {{
namespace detail {{

{}

}}  // namespace detail
}}  // namespace lite
"""
_PROTOTYPE = re.compile(r"LITE_API [^(]*?(\w+)\(([^)]*)\);")


class Function(NamedTuple):
    name: str
    parameters: str


def _declarations(*headers: Path) -> str:
    """Gives the headers' text without the comments and directives that cffi does not read."""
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
            *(f"    forget_run({network});" for network in networks),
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


def cpp_declarations() -> str:
    """Gives the text of the C++ headers' declarations.

    It leaves out what needs `LiteLogLevel` or `ErrorCode`, which the MegBrain headers lack.
    """
    text = _declarations(*HEADERS[1:])
    rank = re.findall(r"#define LAYOUT_MAX_DIM (\d+)", text)[0]
    text = re.sub(r"#define .*", "", text).replace("LAYOUT_MAX_DIM", rank)
    text = re.sub(r"(LITE_API [^(]*?)(\w+)\(", r"\1LITE_IMPORT(\2, ", text)
    lines = []
    for statement in re.findall(r"(?:[^;{]|\{[^}]*\})+;", text):
        if not re.search(r"LiteLogLevel|ErrorCode|\(default_", statement):
            lines += textwrap.wrap(" ".join(statement.split()), 100, subsequent_indent="    ")
    return _CPP_FRAME.format("\n".join(lines))


if __name__ == "__main__":
    FOR_CPP.write_text(cpp_declarations(), "utf-8")
