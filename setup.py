"""Builds the compiled parts. Without a compiler, the Python packages install alone."""

import concurrent.futures
import os
import runpy
import shutil
import sys
import sysconfig
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CCompilerError, CompileError, ExecError

SOURCES, INCLUDE = Path("capi/src"), Path("capi/include")
HEADERS = sorted(str(path) for path in (*SOURCES.glob("*.h"), *INCLUDE.rglob("*.h")))

# Without it, RC4 models decrypt in Python.
RC4 = Extension(
    "lite.frontends.megengine.dump._rc4",
    ["lite/frontends/megengine/dump/_rc4.c"],
    # It calls nothing in the C library, and auditwheel fails on a file that names none.
    extra_link_args=["-Wl,--no-as-needed", "-lc"] if sys.platform == "linux" else [],
    optional=True,
    py_limited_api=True,
)
THREADS = Extension(
    "lite.execution.ort._threads",
    ["lite/execution/ort/_threads.c"],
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
# Plain libraries too, one for each instruction set. Without them, ONNX Runtime's kernels run.
BUILDS = runpy.run_path("lite/kernels/builds.py")["for_this_machine"]()
KERNELS = [
    Extension(
        f"lite.kernels.libkernels_{build.name}",
        sorted(map(str, Path("lite/kernels/src").glob("*.c"))),
        depends=sorted(map(str, Path("lite/kernels/src").glob("*.h"))),
        extra_compile_args=build.flags(),
        optional=True,
    )
    for build in BUILDS
    if os.environ.get("LITE_KERNELS") != "onnxruntime"
]
HAS_C_ABI = sys.platform == "linux" and sys.maxsize > 2**32 and sys.implementation.name == "cpython"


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
        in_place = self.inplace or self.editable_mode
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
        if ext not in KERNELS:
            return super().build_extension(ext)
        ext.depends = [*ext.depends, *ext.sources, "lite/kernels/builds.py"]
        try:
            ext.extra_objects, ext.sources = self._compile_together(ext), []
            super().build_extension(ext)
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

    def _compile_together(self, ext: Extension) -> list[str]:
        folder, flags = str(Path(self.build_temp, ext.name)), ext.extra_compile_args

        def compile_one(source: str) -> list[str]:
            return list(self.compiler.compile([source], folder, extra_postargs=flags))

        with concurrent.futures.ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
            return [path for paths in pool.map(compile_one, ext.sources) for path in paths]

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
    ext_modules=[RC4, THREADS, *KERNELS, *[CORE, FRONT] * HAS_C_ABI],
    cmdclass={"build_ext": Build},
)
