"""Which module may import which. Every module of the project has a place here."""

import ast
import collections
import sys

import pytest

import lite
from recorded import ROOT

# The layers of the library, from the lowest. A module imports only from its own place and from
# the layers below it. So no two places import each other, and none imports one beside it.
LAYERS = [
    "errors variants program",
    "arguments extras settings",
    "files",
    "ir kernel_cache tuning",
    "kernels pictures",
    "metadata frontends.graph",
    "frontends.editor frontends.pruning frontends.picture_inputs",
    "frontends.tuned",
    "frontends.megengine frontends.onnx compiler installation freezing",
    "frontends.loaded",
    "compilation",
    "execution",
    "model tensor",
    "observing inputs",
    "network",
    "tools workers",
    "aot batch serving compat",
]
LEVELS = {f"lite.{name}": level for level, names in enumerate(LAYERS) for name in names.split()}
LEVELS["lite.frontends"] = 0

# These use less than the layers below them would allow.
BASICS = "lite.errors lite.extras lite.arguments lite.files lite.settings lite.program lite.ir"
FOR_FRONT_ENDS = "lite.metadata " + " ".join(
    f"lite.frontends.{n}" for n in ("graph", "editor", "picture_inputs", "pruning", "tuned")
)
ONLY = {
    "lite.frontends.megengine": f"{BASICS} {FOR_FRONT_ENDS}",
    "lite.frontends.onnx": f"{BASICS} {FOR_FRONT_ENDS}",
    "lite.compiler": f"{BASICS} lite.kernels",
    "lite.execution.ort": f"{BASICS} lite.kernels",
    "lite.tools.bundle": f"{BASICS} lite.installation",
    "lite.tools.conversion.worker": "",  # its interpreter has MegEngine and no lite
}

# What each may import besides numpy and the standard library. The programs around the library get
# its public names from `import lite`, and no more of its insides than is listed here.
PACKAGES = {
    "lite.ir": "onnx",
    "lite.compiler": "onnx",
    "lite.aot": "onnx",
    "lite.frontends.megengine.dump": "cryptography flatbuffers xxhash",
    "lite.frontends.megengine.lowering": "ml_dtypes",
    "lite.frontends.onnx": "google.protobuf onnx",
    "lite.execution": "onnx onnxruntime",
    "lite.inputs": "PIL",
    "lite.tools.bundle": "packaging",
    "lite.tools.conversion.worker": (
        "megengine megenginelite .array_files .calling .dumping .eager .failures .loading "
        ".quantized .weights"
    ),
    "lite.workers": "psutil ray",
    "lite.batch": "pyarrow ray xxhash",
    "lite.serving": "aiohttp prometheus_client ray starlette",
    "megenginelite": "megenginelite lite.compat lite_capi.shadowing",
    "lite_capi": "lite_capi lite.compat",
    "lite_cli": "lite_cli click lite_capi.locations",
}
FOR_CLI = """
    lite.errors lite.files lite.inputs lite.inputs.arrays lite.inputs.labels lite.installation
    lite.metadata lite.inputs.samples lite.inputs.seeded lite.inputs.texts lite.ir.dtypes
    lite.tools lite.tools.conversion.samples lite.tools.doctor lite.tools.packaging
    lite.tools.annotating lite.tools.cores_and_memory lite.tools.gates lite.tools.verifying
""".split()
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


def place_of(name):
    return max((place for place in LEVELS if within(name, place)), key=len)


def may_import(module, name):
    granted = [
        p for root, packages in PACKAGES.items() if within(module, root) for p in packages.split()
    ]
    if any(within(name, root) for root in ("numpy", *sys.stdlib_module_names, *granted)):
        return True
    if not within(module, "lite"):
        return name == "lite" or (within(module, "lite_cli") and name.rpartition(".")[0] in FOR_CLI)
    if not name.startswith("lite."):
        return False
    for root, allowed in ONLY.items():
        if within(module, root):
            return any(within(name, other) for other in (root, *allowed.split()))
    return place_of(name) == place_of(module) or LEVELS[place_of(name)] < LEVELS[place_of(module)]


@pytest.mark.parametrize("module", [name for name in MODULES if name != "lite.__init__"])
def test_imports(module):
    names = [name for node in nodes(module) for name in imported(node)]
    assert [name for name in names if not may_import(module, name)] == []


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("lite.execution.engine", "lite.model.Model"),
        ("lite.compiler.pipeline", "lite.frontends.graph.Graph"),
        ("lite.frontends.megengine.params", "lite.compiler.emit"),
        ("lite.frontends.megengine.params", "lite.kernels.builds"),
        ("lite.frontends.onnx.reader", "lite.frontends.megengine.params"),
        ("lite.serving.config", "lite.batch.job"),
        ("lite.ir.value", "onnxruntime"),
        ("lite_cli.run", "lite.execution.engine.Engine"),
    ],
)
def test_what_may_not_be_imported(module, name):
    assert not may_import(module, name)


def test_the_commands_use_each_inner_module_that_is_granted_to_them():
    commands = (name for name in MODULES if within(name, "lite_cli"))
    names = (name for module in commands for node in nodes(module) for name in imported(node))
    assert {name.rpartition(".")[0] for name in names} >= set(FOR_CLI)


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
        return isinstance(node, ast.Call) and ast.unparse(node.func) == "build"

    assert [name for name in MODULES if any(map(lowers, nodes(name)))] == [
        "lite.compilation",
        "lite.frontends.onnx.layers",
    ]


def test_a_front_end_never_sees_the_target():
    for module in (name for name in MODULES if within(name, "lite.frontends")):
        for node in nodes(module):
            assert getattr(node, "attr", None) not in ("target", "device"), module
            assert not {name.rpartition(".")[2] for name in imported(node)} & {"Target", "Context"}


def test_nothing_after_the_front_end_names_megengine():
    later = (name for name in MODULES if within(name, "lite.ir") or within(name, "lite.compiler"))
    assert [name for name in later if "megengine" in MODULES[name].read_text("utf-8").lower()] == []


def test_no_two_classes_share_a_name():
    found = (node for name in MODULES if within(name, "lite") for node in nodes(name))
    names = collections.Counter(node.name for node in found if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and name[0] != "_"] == []
