"""The binary interface: exports, struct layouts, and a client that uses no header."""

import re
import runpy
import sysconfig

import pytest

import c
from lite_capi import locations
from recorded import ROOT

ADDED = ("LITE_set_tuning", "LITE_set_option", "LITE_get_last_error_kind")
ADDED += ("LITE_get_model_labels", "LITE_get_model_preprocessing")


@c.on_both
@pytest.mark.parametrize(("mode", "checks"), [([], 160), (["--abi-1.8"], 21)])
def test_the_client_passes_with_no_environment(tmp_path, library, mode, checks):
    (model := tmp_path / "model.mge").write_bytes(library.file(c.MODEL))
    client = c.build(c.HERE / "abi_client.c", tmp_path / "client", "-ldl")
    output = c.run(client, library.path, model, *mode, env=c.BARE_ENVIRONMENT)
    assert output == f"{checks} passed, 0 failed\n"


@c.on_both
def test_the_exports_are_those_of_the_headers_and_of_megengine_lite(library):
    declared = re.findall(r"LITE_API [^(]*?(\w+)\(", c.declarations())
    symbols = c.run(c.tool("nm"), "--dynamic", "--defined-only", "-P", library.path)
    exported = [line.split()[0] for line in symbols.splitlines()]
    original = re.findall(r"\b(?:LITE|default)_[a-z_]+", (c.HERE / "abi_client.c").read_text())
    assert sorted(declared) == sorted(exported) == sorted({*original, *ADDED})
    assert len(exported) == 92


def test_it_is_the_only_library_in_its_folder():
    assert [path.name for path in c.library().parent.iterdir()] == ["liblite.so"]


@pytest.mark.parametrize(
    ("struct", "size", "offsets"),
    [
        ("LiteLayout", 72, [0, 56, 64]),
        ("LiteTensorDesc", 88, [0, 8, 80, 84]),
        ("LiteIO", 88, [0, 8, 12, 16]),
        ("LiteNetworkIO", 32, [0, 8, 16, 24]),
        ("LiteOptions", 80, list(range(0, 80, 4))),
        ("LiteConfig", 120, [0, 4, 8, 12, 16, 24, 104, 112]),
        ("LiteExtraConfig", 4, [0]),
    ],
)
def test_structs_lie_as_in_megengine_lite(struct, size, offsets):
    c.library()
    from lite_capi._core import ffi

    assert ffi.sizeof(struct) == size
    assert [field.offset for _, field in ffi.typeof(struct).fields] == offsets


@pytest.mark.parametrize(("compiler", "language"), [("cc", "c"), ("c++", "c++")])
def test_each_header_compiles_alone(compiler, language):
    headers = sorted((locations.include_folder() / "lite-c").glob("*.h"))
    assert len(headers) == 5
    for header in headers:
        checks = ["-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
        c.run(c.tool(compiler), *checks, "-x", language, header)


def test_the_sources_compile_without_warnings(tmp_path):
    c.library()
    sources = ROOT / "capi" / "src"
    generate = runpy.run_path(str(sources / "generate.py"))
    generate["write_exports"](tmp_path / "exports.c")
    options = ["-O2", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE=1", *c.flags("--cflags")]
    options += [f"-I{sources}", "-isystem", sysconfig.get_path("include")]
    options += [
        f'-D{name}="x"' for name in ("PYTHON_VERSION", "LIBPYTHON", "MULTIARCH", "CORE_FILE")
    ]
    options += [f"-DENTRY_COUNT={len(generate['core_functions']())}"]
    files = [*sources.glob("*.c"), tmp_path / "exports.c", ROOT / "benchmarks" / "c_abi.c"]
    c.run(c.tool("cc"), *options, "-c", *files, cwd=tmp_path)
