"""The Rust crates pass their tests, find the library, and declare what the headers do."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import c
import lite
from recorded import CASES, MODELS, ROOT
from runtime import manual

WORKSPACE, DIGITS = ROOT / "capi" / "rust", MODELS / "digits.mge"
CONTAINERS = [CASES / f"containers/{name}_v1.mge" for name in ("output_is_input", "encrypted_aes")]
SAVED = ("saved/onnx/scorer.onnx", "packs/version_3.lite")
LINKED = WORKSPACE / "target/runtime"  # or its example would replace the other tests'
PYTHON_FOLDER = str(Path(sys.executable).parent)


def cargo(*arguments, **variables):
    command = [c.tool("cargo"), *arguments, "--locked", "--features", "half,ndarray"]
    c.library()
    environment = {
        **os.environ,
        "PATH": PYTHON_FOLDER + os.pathsep + os.environ["PATH"],
        **variables,
    }
    environment.pop("LITE_LIB_PATH", None)
    done = subprocess.run(
        command, cwd=WORKSPACE, env=environment, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_cargo_test():
    assert "test misuse_does_not_compile ... ok" in cargo("test")


def test_cargo_test_on_the_runtime(tmp_path):
    c.runtime()
    for path in (DIGITS, *(ROOT / "tests" / name for name in SAVED), *CONTAINERS):
        target = tmp_path / path.relative_to(ROOT)
        target.parent.mkdir(parents=True, exist_ok=True)
        lite.compile(
            lite.Model(path, decryption="AES_default" if "aes" in path.name else None), target
        )
    variables = {"LITE_TEST_COMPILED": str(tmp_path), "CARGO_TARGET_DIR": str(LINKED)}
    output = cargo("test", "--tests", "--features", "runtime", **variables)
    assert "test what_the_runtime_cannot_do_says_what_to_do ... ok" in output


def test_the_manuals_program_needs_nothing_else(tmp_path, monkeypatch):
    c.runtime()
    monkeypatch.setenv("CARGO_TARGET_DIR", str(LINKED))
    assert manual.run("A Rust program", tmp_path).endswith("digit 7, probability 0.9999\n")
    program = LINKED / "debug/examples/digits"
    assert "lite" not in c.run(c.tool("objdump"), "-p", program).partition("Dynamic Section")[2]
    assert c.run(program, tmp_path / "digits.lite", env={}) == "digit 7, probability 0.9999\n"


def built_example():
    messages = cargo("build", "--example", "digits", "--message-format=json").splitlines()
    (program,) = filter(None, (json.loads(message).get("executable") for message in messages))
    return program


@pytest.fixture(scope="module")
def example():
    """Runs the example with the given variables, and no others but the telemetry switch."""
    program = built_example()

    def run(cwd=None, **variables):
        return c.attempt(program, DIGITS, cwd=cwd, env={**c.BARE_ENVIRONMENT, **variables})

    return run


def test_the_example_finds_the_library_and_reads_the_seven(example, tmp_path):
    (tmp_path / "megenginelite.py").touch()  # the working folder has no say
    for done in example(tmp_path, PATH=PYTHON_FOLDER), example(LITE_LIB_PATH=c.library()):
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout == "digit 7, probability 0.9999\n"


def test_a_missing_library_is_an_error(example, tmp_path):
    c.run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare")
    (tmp_path / "megenginelite.py").touch()
    for variables, words in [
        ({"PATH": tmp_path}, "python3 does not start"),
        ({"PATH": tmp_path / "bare" / "bin"}, "lite is not installed"),
        ({"PATH": PYTHON_FOLDER, "PYTHONPATH": tmp_path}, f"there is no {tmp_path}/libs"),
        ({"LITE_LIB_PATH": DIGITS}, f"cannot use {DIGITS}"),
    ]:
        done = example(**variables)
        assert (done.returncode, words in done.stderr) == (1, True), done.stderr


STAND_IN = r"""
#include <stdio.h>
#include "lite-c/global_c.h"
int LITE_get_version(int* a, int* b, int* c) { *a = 1, *b = MINOR, *c = 0; return 0; }
const char* LITE_get_last_error(void) { return "refused"; }
LiteConfig* default_config(void) { static LiteConfig config; return &config; }
int LITE_make_tensor(const LiteTensorDesc d, LiteTensor* t) { return -(d.layout.data_type > LAST); }
int LITE_load_model_from_path(LiteNetwork network, const char* path) { return -1; }
int LITE_destroy_network(LiteNetwork network) { fputs("destroyed\n", stderr); return 0; }
"""


@pytest.mark.parametrize(
    ("minor", "last_type", "ending"),
    [
        (8, "LITE_BOOL", "its ABI is 1.8.0, not 1.13\n"),
        (14, "LITE_BOOL", "its ABI is 1.14.0, not 1.13\n"),
        (13, "LITE_INT64", "it is MegEngine's library, not lite's\n"),
        (13, "LITE_BOOL", "destroyed\nrefused\n"),
    ],
    ids=["older", "newer", "megengine", "a_failed_load_frees_the_network"],
)
def test_against_a_stand_in(example, tmp_path, minor, last_type, ending):
    rest = [name for name in c_functions() if name not in STAND_IN]
    (tmp_path / "rest.c").write_text("".join(f"int {n}(void) {{ return 0; }}\n" for n in rest))
    (tmp_path / "own.c").write_text(STAND_IN)
    flags = ["-shared", "-fPIC", f"-I{INCLUDE}", f"-DMINOR={minor}", f"-DLAST={last_type}"]
    library = c.build(tmp_path / "own.c", tmp_path / "lib.so", tmp_path / "rest.c", *flags)
    done = example(LITE_LIB_PATH=library)
    assert (done.returncode, done.stderr.endswith(ending)) == (1, True), done.stderr


# Drift: each declaration of lite-sys is put to the C compiler as an assertion about the headers.

INCLUDE = ROOT / "capi" / "include"
C_NAMES = {"c_int": "int", "c_uint": "unsigned", "c_char": "char", "c_void": "void"}
C_NAMES |= {"usize": "size_t", "u8": "uint8_t"}


def rust_declarations():
    folder = WORKSPACE / "lite-sys" / "src"
    functions = (folder / "functions.rs").read_text().split("\nfunctions! {")[1]
    return " ".join(re.sub(r"//.*", "", (folder / "types.rs").read_text() + functions).split())


def c_functions():
    return re.findall(r"LITE_API[^;(]*?(\w+)\(", c.declarations())


def c_fields():
    bodies = re.findall(r"typedef struct[^{]*\{(.*?)\} (\w+);", c.declarations(), re.DOTALL)
    return {name: re.findall(r"(\w+)(?:\[\w+\])?;", body) for body, name in bodies}


def c_names():
    text = c.declarations()
    types = re.findall(r"\} (\w+);", text) + re.findall(r"typedef [^;{(]*?(\w+);", text)
    callbacks = re.findall(r"typedef [^;{(]*\(\*(\w+)\)", text)
    constants = re.findall(r"(\w+) = ", text) + re.findall(r"#define (\w+)", text)
    return {*c_functions(), *types, *callbacks, *constants}


def in_c(rust):
    rust = rust.strip()
    if match := re.fullmatch(
        r'(?:Option< ?unsafe extern "C" fn)?\((.*)\)(?: -> (.+?))?,? ?>?', rust
    ):
        parameters = ", ".join(in_c(part) for part in match[1].split(",") if part.strip())
        return f"__typeof__({in_c(match[2] or 'c_void')} (*)({parameters or 'void'}))"
    if match := re.fullmatch(r"\*(const|mut) (.+)", rust):
        return f"{in_c(match[2])}{' const' if match[1] == 'const' else ''}*"
    if match := re.fullmatch(r"\[(.+); (\w+)\]", rust):
        return f"__typeof__({in_c(match[1])}[{match[2]}])"
    return C_NAMES.get(rust, rust)


def same(one, other):
    return f"__builtin_types_compatible_p({one}, {other})"


def drift(rust):
    """What the declarations and the headers disagree on."""
    claims, fields = {}, {}
    for name, signature in re.findall(r"\bfn (\w+)(\(.*?);", rust):
        claims[name] = same(f"__typeof__(&{name})", in_c(signature))
    for name, target in re.findall(r"pub type (\w+) = (.*?);", rust):
        claims[name] = same(name, in_c(target))
    for name, value in re.findall(r"pub const (\w+): \w+ = (\d+);", rust):
        claims[name] = f"{name} == {value}"
    for name, body in re.findall(r"#\[repr\(C\)\] #\[[^]]*\] pub struct (\w+) \{(.*?)\}", rust):
        fields[name] = dict(re.findall(r"pub (\w+): (.*?),", body))
        mirror = f"struct {{ {''.join(f'{in_c(t)} {f}; ' for f, t in fields[name].items())}}}"
        facts = [f"sizeof({name}) == sizeof({mirror})", f"_Alignof({name}) == _Alignof({mirror})"]
        for field, kind in fields[name].items():
            facts.append(f"offsetof({name}, {field}) == offsetof({mirror}, {field})")
            facts.append(same(f"__typeof__((({name}*)0)->{field})", in_c(kind)))
        claims[name] = " && ".join(facts)

    source = '#include "lite-c/global_c.h"\n'
    source += "".join(f'_Static_assert({claim}, "{name}");\n' for name, claim in claims.items())
    compiled = c.attempt(c.tool("cc"), "-fsyntax-only", f"-I{INCLUDE}", "-xc", "-", input=source)
    lines = map(int, re.findall(r"^<stdin>:(\d+):\d+: error", compiled.stderr, re.MULTILINE))
    false = {list(claims)[line - 2] for line in lines}
    assert bool(false) == bool(compiled.returncode), compiled.stderr
    other_fields = {name for name, own in c_fields().items() if list(fields.get(name, ())) != own}
    return false | other_fields | (set(claims) ^ c_names())


def test_the_declarations_are_the_headers():
    assert len(c_functions()) == 92
    assert drift(rust_declarations()) == set()


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("fn LITE_wait(LiteNetwork) -> c_int;", "", "LITE_wait"),
        ("fn LITE_wait(LiteNetwork)", "fn LITE_wait(LiteNetwork, c_int)", "LITE_wait"),
        ("LITE_get_log_level(*mut", "LITE_get_log_level(*const", "LITE_get_log_level"),
        ("LITE_CUDA: LiteDeviceType = 1", "LITE_CUDA: LiteDeviceType = 2", "LITE_CUDA"),
        ("pub const LITE_NPU: LiteDeviceType = 4;", "", "LITE_NPU"),
        ("pub ndim: usize", "pub ndim: c_uint", "LiteLayout"),
        ("pub is_host: c_int,", "", "LiteIO"),
        ("inputs: *mut LiteIO, pub outputs", "outputs: *mut LiteIO, pub inputs", "LiteNetworkIO"),
        ("fn(c_int) -> c_int", "fn(usize) -> c_int", "LiteThreadAffinityCallback"),
    ],
)
def test_drift_is_noticed(old, new, name):
    assert drift(rust_declarations().replace(old, new)) == {name}
