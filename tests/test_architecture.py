"""Which module may import which. Every module of the project has a place here."""

import ast
import sys

import pytest

import lite
from recorded import ROOT

BASICS = "lite.errors lite.extras lite.arguments lite.files lite.settings lite.variants lite.ir"
PUBLIC = "lite.model lite.network lite.tensor lite.kernel_cache lite.tuning"
COMPILER = f"{BASICS} lite.lower lite.kernels lite.backend"
RUNTIME = f"{COMPILER} {PUBLIC} lite.bundled lite.compiled lite.dump lite.execution"
FOR_FRONT_ENDS = "lite.errors lite.extras lite.files lite.ir.dtypes lite.inputs lite.tools"

# What a module or package may import besides itself, numpy and the standard library. The longest
# name that holds a module counts.
MAY_IMPORT = {
    "lite.errors": "",
    "lite.arguments": "lite.errors",
    "lite.files": "lite.arguments",
    "lite.extras": "lite.errors",
    "lite.variants": "",
    "lite.settings": "lite.errors",
    "lite.ir": BASICS,
    "lite.dump": f"{BASICS} cryptography flatbuffers xxhash",
    "lite.lower": f"{BASICS} onnx ml_dtypes",
    "lite.kernels": BASICS,
    "lite.bundled": BASICS,
    "lite.compiled": "lite.kernels",
    "lite.freezing": "lite.kernels",
    "lite.backend": COMPILER,
    "lite.execution": f"{RUNTIME} onnx onnxruntime",
    "lite.execution.ort": f"{BASICS} lite.kernels onnx onnxruntime",
    "lite.tuning": BASICS,
    "lite.kernel_cache": BASICS,
    "lite.tensor": f"{BASICS} lite.execution.ort lite.execution.storage",
    "lite.model": f"{COMPILER} lite.dump lite.execution.storage",
    "lite.network": f"{RUNTIME} lite.tools.tracing lite.tools.profiling",  # these when called
    "lite.inputs": f"{BASICS} lite.model PIL",
    "lite.tools": f"{RUNTIME} lite.inputs",
    # It runs in another interpreter, which has MegEngine and no lite.
    "lite.tools.conversion.worker": (
        "megengine .calling .dumping .eager .failures .loading .quantized .weights"
    ),
    "lite.batch": f"{RUNTIME} lite.inputs psutil pyarrow ray xxhash",
    "lite.serving": (f"{RUNTIME} lite.inputs lite.batch aiohttp prometheus_client ray starlette"),
    "lite.tools.bundle": f"{BASICS} lite.bundled packaging",
    "lite.compat": RUNTIME,
    "megenginelite": "lite.compat lite_capi.shadowing",
    "lite_capi": "lite.compat",
    "lite_cli": f"click lite.bundled lite_capi.locations {FOR_FRONT_ENDS}",
}
FOLDERS = {"lite": ".", "megenginelite": "capi", "lite_capi": "capi", "lite_cli": "cli"}
MODULES = {
    ".".join(path.relative_to(ROOT / folder).with_suffix("").parts): path
    for package, folder in FOLDERS.items()
    for path in sorted((ROOT / folder / package).rglob("*.py"))
}


def within(name, root):
    return f"{name}.".startswith(f"{root}.")


def nodes(module):
    return ast.walk(ast.parse(MODULES[module].read_text("utf-8")))


def imported(node):
    if isinstance(node, ast.ImportFrom):
        return [f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


@pytest.mark.parametrize("module", [name for name in MODULES if name != "lite.__init__"])
def test_imports(module):
    place = max((root for root in MAY_IMPORT if within(module, root)), key=len)
    allowed = {place, "numpy", *MAY_IMPORT[place].split(), *sys.stdlib_module_names}
    for name in (name for node in nodes(module) for name in imported(node)):
        public = name == "lite" and not within(module, "lite")
        assert public or any(within(name, root) for root in allowed), name


def test_the_package_gathers_only_its_own_modules():
    roots = {name.partition(".")[0] for node in nodes("lite.__init__") for name in imported(node)}
    assert roots <= {"lite", *sys.stdlib_module_names}


def test_front_ends_use_only_public_names():
    for module in (name for name in MODULES if not within(name, "lite")):
        for node in nodes(module):
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "lite":
                assert node.attr in lite.__all__, module


def test_only_the_compiler_lowers_a_graph():
    def lowers(node):
        return isinstance(node, ast.Call) and ast.unparse(node.func) in ("lower.build", "build")

    assert [name for name in MODULES if any(map(lowers, nodes(name)))] == ["lite.backend.compiler"]
