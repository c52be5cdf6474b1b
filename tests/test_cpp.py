"""Programs for MegEngine's two C++ APIs build against the headers, and give its results."""

import os
import re
import runpy
import shlex

import numpy as np
import pytest

import c
from dumps import affine, branches
from lite_capi import locations
from recorded import MODELS, ROOT, Case

STRICT = ("-std=c++14", "-Wall", "-Werror")
ADVICE = "cannot build or rewrite them. Change the graph in MegEngine and dump it again"


@c.on_both
@pytest.mark.parametrize("name", ["lite_api", "megbrain_api"])
def test_a_program_under_address_sanitizer(name, library, tmp_path):
    case = Case("containers/packed_full_info_v2")
    (given,) = case.feeds[0].values()
    plain = library.file(affine(), shapes=[{"x": [None]}])
    files = {
        "affine.mge": plain,
        "branches.mge": library.file(branches()),
        "case.in": given.tobytes(),
    }
    files |= {"case.mge": library.file(case.path), "flipped.mge": bytes(b ^ 5 for b in plain)}
    for file, content in files.items():
        (tmp_path / file).write_bytes(content)
    checks = ("-fsanitize=address", "-pthread")
    source, program = c.HERE / f"{name}.cpp", tmp_path / name
    c.run(c.tool("c++"), *STRICT, *checks, source, "-o", program, *library.flags())
    # Python is never finalized, so all that it holds would count as leaked.
    environment = {**c.BARE_ENVIRONMENT, "ASAN_OPTIONS": "detect_leaks=0"}
    assert c.run(program, cwd=tmp_path, env=environment) == "ok\n"
    case.check({"logits": np.fromfile(tmp_path / "case.out", np.float32).reshape(len(given), -1)})


def compile_only(source):
    include = f"-I{locations.include_folder()}"
    return c.attempt(c.tool("c++"), *STRICT, include, "-fsyntax-only", "-xc++", "-", input=source)


def test_the_cpp_headers_declare_the_present_c_api():
    generate = runpy.run_path(str(ROOT / "capi/src/generate.py"))
    kept = generate["FOR_CPP"].read_text("utf-8")
    assert kept == generate["cpp_declarations"](), "run capi/src/generate.py"


def test_the_names_of_the_c_api_are_left_to_the_program(tmp_path):
    declared = c.declarations().partition("LAYOUT_MAX_DIM 7")[2]
    names = set(re.findall(r"\b(?:Lite[A-Z]|default_|LAYOUT_)\w+", declared))
    names -= set(re.findall(r"\w+", c.declarations().partition("#define LAYOUT")[0]))
    assert {"LiteNetwork", "default_config", "LAYOUT_MAX_DIM"} <= names
    (tmp_path / "own.cpp").write_text(
        '#include "megbrain/serialization/serializer.h"\n#include "lite/global.h"\n'
        f"using namespace lite;\nusing namespace mgb;\nint {', '.join(names)};\n"
        f'int main() {{ Network().load_model("{c.MODEL}"); return {" + ".join(names)}; }}'
    )
    flags = c.flags("--cflags", "--libs")
    c.run(c.tool("c++"), *STRICT, tmp_path / "own.cpp", "-o", tmp_path / "own", *flags)
    c.run(tmp_path / "own", env=c.BARE_ENVIRONMENT)


@pytest.mark.parametrize("order", [1, -1])
def test_a_program_may_use_both_apis(order):
    headers = ["lite-c/global_c.h", "lite/global.h"][::order]
    done = compile_only(
        "".join(f'#include "{name}"\n' for name in headers)
        + "using namespace lite;\nint f(LiteNetwork* n) { set_log_level(WARN); Network other;\n"
        + "return LITE_make_network(n, *default_config(), *default_network_io()); }"
    )
    assert (done.returncode, done.stderr) == (0, "")


def test_lite_any_comes_with_the_tensors():
    done = compile_only('#include "lite/tensor.h"\nauto type = lite::LiteAny::Type::FLOAT;')
    assert (done.returncode, done.stderr) == (0, "")


def test_the_headers_of_operators_say_what_to_do():
    for header in ("opr/basic_arith", "opr/dnn/convolution", "gopt/framework"):
        assert ADVICE in compile_only(f'#include "megbrain/{header}.h"').stderr
    assert "lite-run pack" in compile_only('#include "lite/pack_model.h"').stderr


def test_building_a_graph_says_what_to_do():
    uses = [
        "x + x",
        "2 * x",
        "x.node()->owner_opr()",
        "cg::replace_vars(all, 0)",
        "cg::DepOprIter(nullptr)",
        "gopt::optimize_for_inference(all)",
        "serialization::GraphDumper::make(0, 0)",
    ]
    done = compile_only(
        '#include "megbrain/gopt/inference.h"\n#include "megbrain/serialization/serializer.h"\n'
        f"using namespace mgb;\nvoid f(SymbolVar x, SymbolVarArray all) {{ {'; '.join(uses)}; }}"
    )
    errors = [line for line in done.stderr.splitlines() if " error: " in line]
    assert len(errors) == len(uses) and all(ADVICE in line for line in errors), done.stderr


def test_cmake_finds_the_library_by_both_names(tmp_path):
    examples = ROOT / "capi" / "examples"
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.15)
        project(digits CXX)
        find_package(lite REQUIRED)
        find_package(MegEngine REQUIRED)
        add_executable(digits "{examples}/cpp/digits.cpp")
        target_link_libraries(digits megengine)
    """)
    (folder,) = c.flags("--cmakedir")
    c.run(c.tool("cmake"), "-S", tmp_path, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={folder}")
    c.run(c.tool("cmake"), "--build", tmp_path)
    assert "digit: 7" in c.run(tmp_path / "digits", MODELS / "digits.mge", env=c.BARE_ENVIRONMENT)


def test_pkg_config_finds_the_library_by_both_names(tmp_path):
    environment = {**os.environ, "PKG_CONFIG_PATH": c.flags("--pkgconfigdir")[0]}
    flags, old = (
        c.run(c.tool("pkg-config"), "--cflags", "--libs", name, env=environment)
        for name in ("lite", "megengine")
    )
    assert flags == old
    program = c.build(ROOT / "capi/examples/c/digits.c", tmp_path / "digits", *shlex.split(flags))
    assert "digit: 7" in c.run(program, MODELS / "digits.mge", env=c.BARE_ENVIRONMENT)
