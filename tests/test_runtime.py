"""The C runtime as a library: its files, its builds, its resources, and what its loader refuses."""

import contextlib
import os
import re
import shlex
import struct

import numpy as np
import pytest

import c
import lite
from command_line import DIGITS, SEVEN, fails, report
from lite.aot.runner import RuntimeNetwork
from lite.aot.targets import ISAS
from lite.frontends.megengine.dump import ciphers, rc4
from lite.kernels.builds import BUILDS, PORTABLE_BUILDS
from lite_capi import locations
from recorded import CASES, ROOT, Case
from runtime import manual

SAVED, EXAMPLES = ROOT / "tests/saved/compiled", ROOT / "capi/examples"
PIXELS = {"pixels": np.load(SEVEN)}


@pytest.fixture(scope="module")
def digits():
    return c.LIBRARIES["runtime"].file(DIGITS)


def outputs(file, feed=PIXELS, **options):
    with RuntimeNetwork(file, c.runtime(), **options) as runner:
        return runner.run(feed)


def test_the_manual_takes_a_model_to_a_static_program(tmp_path):
    c.runtime()
    assert manual.run("A C program", tmp_path).endswith("digit: 7\n")
    assert "Dynamic Section" not in c.run(c.tool("objdump"), "-p", tmp_path / "digits")
    assert c.run(tmp_path / "digits", tmp_path / "digits.lite", env={}) == "digit: 7\n"


def test_the_library_is_small_and_needs_only_the_c_library():
    needed = re.findall(r"NEEDED +(\S+)", c.run(c.tool("objdump"), "-p", c.runtime()))
    assert c.runtime().stat().st_size < 2e6
    assert needed and all(re.match(r"(libc|libm|libpthread|ld-linux.*)\.so", n) for n in needed)


def test_the_static_library_leaves_all_other_names_to_the_program():
    listing = c.run(c.tool("nm"), "-g", "--defined-only", "-P", c.runtime().with_suffix(".a"))
    names = [line.split()[0] for line in listing.splitlines() if not line.endswith(":")]
    assert len(names) > 200
    assert [name for name in names if not name.startswith(("LITE_", "lite_", "default_"))] == []


def test_cmake_and_pkg_config_find_a_bundle_that_has_moved(tmp_path, digits):
    assert (
        report("bundle", "--runtime", "-o", tmp_path / "first")["bytes"]
        == c.runtime().stat().st_size
    )
    assert "exists" in fails("bundle", "--runtime", "-o", tmp_path / "first")
    folder = (tmp_path / "first").rename(tmp_path / "moved")
    (model := tmp_path / "digits.mge").write_bytes(digits)
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.15)
        project(digits C CXX)
        find_package(MegEngine REQUIRED)
        find_package(lite REQUIRED)
        add_executable(shared "{EXAMPLES}/cpp/digits.cpp")
        target_link_libraries(shared megengine)
        add_executable(static "{EXAMPLES}/c/digits.c")
        target_link_libraries(static lite::lite_static)
    """)
    c.run(
        c.tool("cmake"), "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={folder}"
    )
    c.run(c.tool("cmake"), "--build", tmp_path / "build")
    variables = {**os.environ, "PKG_CONFIG_PATH": str(folder / "lib/pkgconfig")}
    flags = c.run(c.tool("pkg-config"), "--cflags", "--libs", "megengine", env=variables)
    c.build(EXAMPLES / "c/digits.c", tmp_path / "build/found", *shlex.split(flags))
    for name in ("shared", "static", "found"):
        output = c.run(tmp_path / "build" / name, model, env={"LD_LIBRARY_PATH": folder / "lib"})
        assert "digit: 7" in output


def test_cmake_alone_builds_the_same_folder(tmp_path, digits):
    """It has only the portable kernels, which build in seconds. .ci/checks builds the others."""
    build, prefix = tmp_path / "build", tmp_path / "installed"
    options = ["-DLITE_BUILDS=portable4", "-DLITE_OPTIMISATION=-O1", "-DCMAKE_C_FLAGS=-Werror"]
    c.run(c.tool("cmake"), "-S", ROOT / "capi/runtime", "-B", build, *options)
    c.run(c.tool("cmake"), "--build", build)
    c.run(c.tool("cmake"), "--install", build, "--prefix", prefix)
    installed = {path.relative_to(prefix) for path in prefix.rglob("*") if path.is_file()}
    assert installed == locations.runtime_files().keys()
    portable = c.LIBRARIES["runtime"].file(DIGITS, isa=["portable"])
    with RuntimeNetwork(portable, prefix / "lib/liblite.so") as runner:
        assert runner.run(PIXELS)["digit"] == [7]
    wide = c.LIBRARIES["runtime"].file(DIGITS, isa=["avx2", "avx512"])
    with pytest.raises(lite.DeviceUnavailable, match=r"for avx512, avx2, which .*--isa portable"):
        RuntimeNetwork(wide, prefix / "lib/liblite.so")


@pytest.mark.parametrize("path", ["capi/runtime/CMakeLists.txt", "capi/rust/lite-sys/build.rs"])
def test_each_build_system_has_the_kernels_flags(path):
    text = (ROOT / path).read_text("utf-8")
    for build in (*BUILDS.values(), PORTABLE_BUILDS[0]):
        own = " ".join([*build.switches, f"-DLANES={build.lanes}"])
        assert re.search(f'{build.name}(", "| ){own}', text)
        assert [flag for flag in build.flags() if flag.startswith("-f") and flag not in text] == []


def test_failed_allocations_steady_runs_idle_threads_and_forks(tmp_path, digits):
    (model := tmp_path / "digits.mge").write_bytes(digits)
    wrapped = [f"-Wl,--wrap={name}" for name in "malloc calloc realloc strdup free".split()]
    flags = [*c.LIBRARIES["runtime"].flags(), *wrapped]
    program = c.build(ROOT / "tests/runtime/resources.c", tmp_path / "resources", *flags)
    assert c.run(program, model) == "ok\n"


def test_a_file_may_come_through_a_pipe(tmp_path, digits):
    program = c.build(EXAMPLES / "c/digits.c", tmp_path / "digits", *c.LIBRARIES["runtime"].flags())
    (model := tmp_path / "digits.mge").write_bytes(digits)
    assert c.run("sh", "-c", 'cat "$1" | "$0" /dev/stdin', program, model) == "digit: 7\n"
    for path, words in ((tmp_path, "directory"), ("/dev/zero", "it is a device")):
        assert words in c.attempt(program, path).stderr


def with_word(file, place, word):
    return file[: 8 * place] + struct.pack("<Q", word) + file[8 * place + 8 :]


def with_checksum(file):
    tables = memoryview(file)[64 : 64 + struct.unpack_from("<Q", file, 32)[0]]
    return with_word(file, 5, rc4.digest(tables, len(file)))


@pytest.mark.parametrize(
    ("damage", "error", "words"),
    [
        (lambda f: f[:-1], lite.InvalidModel, "cut short"),
        (lambda f: f[:20], lite.InvalidModel, "cut short"),
        (lambda f: f.replace(b"\r\n", b"\n"), lite.InvalidModel, "no compiled file"),
        (lambda f: f.replace(b"pixels", b"pixelz"), lite.InvalidModel, "checksum"),
        (lambda f: with_word(f, 4, 2**63), lite.InvalidModel, "header is damaged"),
        (lambda f: with_checksum(with_word(f, 8, 2**40)), lite.InvalidModel, "tables are damaged"),
        (lambda f: with_word(f, 1, 3), lite.UnsupportedModel, "version 3, and this .* version 2"),
        (
            lambda f: with_checksum(f.replace(b"Softmax\0", b"Sof\x1b[2J\0")),
            lite.UnsupportedModel,
            r'no operator "Sof\?\[2J"',
        ),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(digits, damage, error, words):
    with pytest.raises(error, match=words):
        outputs(damage(digits))


def test_bytes_after_the_end_do_not_matter(digits):
    assert outputs(digits + b"\0")["digit"] == [7]


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.lite")), ids=lambda path: path.name)
def test_the_files_of_each_version_still_run(path):
    case = Case(path.name.partition(".")[0].replace("+", "/"), CASES)
    data, ran = path.read_bytes(), 0
    for isa in ISAS:
        with contextlib.suppress(lite.DeviceUnavailable), RuntimeNetwork(data, isa=isa) as runner:
            case.check(runner.run(case.feeds[0]))
            ran += 1
    assert ran >= 3


@pytest.mark.parametrize("cipher", ciphers.BUILT_IN)
def test_the_built_in_ciphers_and_their_keys(digits, cipher, monkeypatch):
    monkeypatch.setattr(ciphers, "_ciphers", dict(ciphers._ciphers))
    assert outputs(lite.encrypt(digits, cipher), decryption=cipher)["digit"] == [7]
    assert outputs(digits, decryption=cipher)["digit"] == [7]  # as after `--clear`
    with pytest.raises(lite.InvalidModel, match="has yet to go through `lite-run compile`"):
        outputs(lite.encrypt(DIGITS.read_bytes(), cipher), decryption=cipher)
    lite.update_cipher(cipher, key=bytes(range(100, 132)))
    with pytest.raises(lite.InvalidModel, match="key or the method is wrong"):
        outputs(lite.encrypt(digits, cipher), decryption=cipher)


def test_shapes_that_the_file_does_not_take(digits):
    for shape in ((1, 3, 8, 8), (1, 8, 8), (1, 1, 0, 8)):
        with pytest.raises(
            lite.InvalidInput, match=r'It takes "pixels" \[1, 1, 8, 8\], or .*--shape'
        ):
            outputs(digits, {"pixels": np.zeros(shape, np.float32)})
    with pytest.raises(lite.InvalidInput, match="expected float32, got int32"):
        outputs(digits, {"pixels": np.zeros((1, 1, 8, 8), np.int32)})
