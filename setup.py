"""Builds the compiled parts. Without a compiler, the Python packages install alone."""

import concurrent.futures
import os
import runpy
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Any

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, CompileError, ExecError

SOURCES, INCLUDE = Path("capi/src"), Path("capi/include")
HEADERS = sorted(str(path) for path in (*SOURCES.glob("*.h"), *INCLUDE.rglob("*.h")))

# Without it, RC4 models decrypt in Python.
RC4 = Extension(
    "lite.frontends.megengine.dump._rc4",
    ["lite/frontends/megengine/dump/_rc4.c"],
    depends=["lite/frontends/megengine/dump/rc4.h"],
    # It calls nothing in the C library, and auditwheel fails on a file that names none.
    extra_link_args=["-Wl,--no-as-needed", "-lc"] if sys.platform == "linux" else [],
    optional=True,
    py_limited_api=True,
)
THREADS = Extension(
    "lite.execution.ort._threads",
    ["lite/execution/ort/_threads.c"],
    depends=["lite/execution/ort/denormals.h"],
    optional=True,
    py_limited_api=True,
)
CORE = Extension("lite_capi._core", [str(SOURCES / "embed.c")], depends=HEADERS, optional=True)
# No Python module, but a plain library that needs only the C standard library.
FRONT = Extension(
    "megenginelite.libs.liblite",
    sorted(str(path) for path in SOURCES.glob("*.c") if path.name != "embed.c"),
    include_dirs=[str(SOURCES), str(INCLUDE)],
    depends=HEADERS,
    libraries=["dl", "m", "pthread"],
    extra_compile_args=["-std=gnu11", "-Wall", "-fvisibility=hidden", "-D_GNU_SOURCE"],
    # Wrappers close the library and open it again, while Python's threads live on.
    extra_link_args=["-Wl,-soname,liblite.so", "-Wl,-z,nodelete", "-Wl,-z,defs"],
    optional=True,
)
IS_LINUX = sys.platform == "linux" and sys.maxsize > 2**32
HAS_C_ABI = IS_LINUX and sys.implementation.name == "cpython"


def files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path().glob(pattern))


# Plain libraries too, one for each instruction set. Without them, ONNX Runtime's kernels run.
LISTS = runpy.run_path("lite/kernels/builds.py")
BUILDS = LISTS["for_this_machine"]() * (os.environ.get("LITE_KERNELS") != "onnxruntime")
KERNEL_SOURCES = files("lite/kernels/src/*.c")
KERNEL_FILES = [*files("lite/kernels/src/*.[ch]"), "lite/kernels/builds.py"]
KERNELS = {f"lite.kernels.libkernels_{build.name}": build for build in BUILDS}
# The C runtime shares the kernels' objects. Its twin has every width of vectors, and is what
# `lite.compile` checks a file on. capi/runtime/CMakeLists.txt builds the runtime with no Python.
RUNTIME, CHECKER = "lite_capi.runtime.liblite", "lite.aot.liblite_checker"
LINKED = LISTS["for_the_runtime"]()
RUNTIMES = {RUNTIME: LINKED, CHECKER: [*LINKED, *LISTS["PORTABLE_BUILDS"][1:]]}
RUNTIME_FOLDERS = """capi/runtime/core capi/runtime/operators capi/include capi/src lite/kernels/src
    lite/execution/ort lite/frontends/megengine/dump""".split()
RUNTIME_SOURCES = files(*(f"capi/runtime/{part}/*.c" for part in ("api", "core", "operators")))
RUNTIME_SOURCES += ["capi/src/config.c", "capi/src/errors.c"]
RUNTIME_FILES = [*files("capi/runtime/*/*.[ch]", "lite/**/*.h"), *RUNTIME_SOURCES, *HEADERS]
RUNTIME_FLAGS = ["-D_GNU_SOURCE", *(f"-I{folder}" for folder in RUNTIME_FOLDERS)]
COMMON = LISTS["Build"]("common", (), 4, ())
WITH_KERNELS = [
    *(Extension(name, [], depends=KERNEL_FILES, optional=True) for name in KERNELS),
    *(
        Extension(
            name,
            [],
            depends=[*KERNEL_FILES, *RUNTIME_FILES],
            libraries=["m", "pthread"],
            extra_link_args=[
                *["-Wl,-soname,liblite.so"] * (name == RUNTIME),
                *("-Wl,-z,nodelete", "-Wl,-z,defs", "-Wl,-Bsymbolic", "-Wl,--as-needed", "-s"),
            ],
            optional=True,
        )
        for name in RUNTIMES
        if BUILDS and IS_LINUX
    ),
]


def python_facts() -> dict[str, str]:
    """What the front must know of the Python that the core is built for."""
    setting = sysconfig.get_config_var
    return {
        "PYTHON_VERSION": sysconfig.get_python_version(),
        "LIBPYTHON": f"libpython{setting('LDVERSION')}.so.1.0",
        "MULTIARCH": setting("MULTIARCH") or "",
        "CORE_FILE": f"_core{setting('EXT_SUFFIX')}",
    }


class Build(build_ext):
    def get_ext_filename(self, fullname: str) -> str:
        if fullname.rpartition(".")[2].startswith(("liblite", "libkernels_")):
            return fullname.replace(".", "/") + ".so"
        return str(super().get_ext_filename(fullname))  # type: ignore[no-untyped-call]

    def run(self) -> None:
        in_place = self._in_place = self.inplace or self.editable_mode
        self._objects: dict[tuple[str, ...], str] = {}
        if HAS_C_ABI:
            self._generate()
        if HAS_C_ABI and in_place:
            Path("capi/megenginelite/libs").mkdir(exist_ok=True)
            Path("capi/lite_capi/interpreter.txt").write_text(sys.executable + "\n", "utf-8")
        elif HAS_C_ABI:
            shutil.copytree(INCLUDE, Path(self.build_lib, "lite_capi/include"), dirs_exist_ok=True)
        super().run()

    def build_extensions(self) -> None:
        if HAS_C_ABI:  # a wheel must not search the folders of the machine that built it
            flags = [flag for flag in self.compiler.linker_so if "-rpath," not in flag]
            self.compiler.set_executable("linker_so", flags)
        super().build_extensions()

    def build_extension(self, ext: Extension) -> None:
        """The kernels take a minute to compile, so they use every core."""
        if ext not in WITH_KERNELS:
            return super().build_extension(ext)
        try:
            if ext.name in KERNELS:
                ext.extra_objects = self._compiled(KERNEL_SOURCES, KERNELS[ext.name])
            else:
                ext.extra_objects = self._runtime_objects(RUNTIMES[ext.name])
            super().build_extension(ext)
            if ext.name == RUNTIME:
                self._archive(ext.extra_objects)
        except CCompilerError as error:
            # pip would hide a warning, and the installation would be slow for no visible reason.
            ext.optional = not self._has_a_compiler()
            raise CompileError(
                f"{ext.name} did not build ({error}). To install with ONNX Runtime's slower "
                "kernels in place of lite's, set LITE_KERNELS=onnxruntime"
            ) from error

    def _has_a_compiler(self) -> bool:
        """Whether a trivial library builds."""
        source = Path(self.build_temp, "trivial.c")
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text("#include <string.h>\nint trivial;\n")
        try:
            objects = self.compiler.compile([str(source)], self.build_temp)
            self.compiler.link_shared_object(objects, str(source.with_suffix(".so")))
        except (CCompilerError, ExecError):
            return False
        return True

    def _compiled(self, sources: list[str], build: Any, *more: str) -> list[str]:
        """Gives the objects of some sources. Each is compiled once for the same flags."""

        def object_of(source: str) -> str:
            flags = [*build.flags(), *more]
            if (key := (source, *flags)) not in self._objects:
                # One source is compiled with several lists of builds, which differ in length.
                folder = str(Path(self.build_temp, f"{build.name}-{len(more)}"))
                (self._objects[key],) = self.compiler.compile(
                    [source], folder, extra_postargs=flags
                )
            return self._objects[key]

        with concurrent.futures.ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            return list(pool.map(object_of, sources))

    def _runtime_objects(self, builds: list[Any]) -> list[str]:
        listing, linked = "capi/runtime/core/builds.c", [f"-DWITH_{b.name}" for b in builds]
        objects = self._compiled([listing], COMMON, *RUNTIME_FLAGS, *linked)
        others = [source for source in RUNTIME_SOURCES if source != listing]
        objects += self._compiled(others, COMMON, *RUNTIME_FLAGS)
        for build in builds:
            objects += self._compiled([s for s in KERNEL_SOURCES if Path(s).stem != "ort"], build)
            objects += self._compiled(files("capi/runtime/vector/*.c"), build, *RUNTIME_FLAGS)
        return objects

    def _archive(self, objects: list[str]) -> None:
        """Writes liblite.a, beside the runtime's liblite.so."""
        folder = Path("capi" if self._in_place else self.build_lib, "lite_capi/runtime")
        (folder / "liblite.a").unlink(missing_ok=True)
        self.compiler.create_static_lib(objects, "lite", str(folder))

    def _generate(self) -> None:
        generate = runpy.run_path(str(SOURCES / "generate.py"))
        Path(self.build_temp).mkdir(parents=True, exist_ok=True)
        for extension, name in ((CORE, "core"), (FRONT, "exports")):
            source = Path(self.build_temp, f"{name}.c")
            generate[f"write_{name}"](source)
            extension.sources = [*extension.sources, str(source)]
        FRONT.define_macros += [(name, f'"{text}"') for name, text in python_facts().items()]
        FRONT.define_macros += [("ENTRY_COUNT", str(len(generate["core_functions"]())))]


setup(
    ext_modules=[RC4, THREADS, *WITH_KERNELS, *[CORE, FRONT] * HAS_C_ABI],
    cmdclass={"build_ext": Build},
)
