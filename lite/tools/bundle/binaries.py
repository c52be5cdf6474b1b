"""Makes compiled files smaller, and lets them find their libraries wherever the bundle lies."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from lite.errors import Error, printable, quoted_path

# A program searches lib/, and must go on finding its own OpenSSL.
PRIVATE = Path("lib/private")

_TOOLS = {"patchelf": "patchelf", "strip": "binutils", "ldd": "libc-bin"}
# What manylinux wheels also leave to the machine. A host program shares these with lite.
_OF_THE_SYSTEM = re.compile(
    r"lib(c|m|mvec|dl|rt|util|pthread|resolv|z|gcc_s|stdc\+\+)\.so|ld-linux"
)


def require_tools() -> None:
    if absent := [tool for tool in _TOOLS if not shutil.which(tool)]:
        raise Error(
            f"a bundle is made with {' and '.join(absent)}, which PATH lacks. On Debian and "
            f"Ubuntu, run `apt install {' '.join(_TOOLS[tool] for tool in absent)}`"
        )


def run(*command: str | Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=env)
    if done.returncode:
        said = os.fsdecode(done.stderr or done.stdout).strip().rpartition("\n")[2]
        raise Error(f"{Path(command[0]).name} failed: {printable(said, 400)}")
    return os.fsdecode(done.stdout)


def is_binary(path: Path) -> bool:
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"


def libraries_of(source: Path) -> dict[str, Path]:
    """Returns the libraries that a binary loads, directly or not, by the names that it asks for."""
    found = {}
    for name, place in re.findall(r"^\t(\S+) => (.*?)(?: \(0x\w+\))?$", run("ldd", source), re.M):
        if not _OF_THE_SYSTEM.match(Path(name).name):
            if place == "not found":
                raise Error(f"{quoted_path(source)} needs {name}, which this machine lacks")
            found[name] = Path(place)
    return found


def strip(path: Path) -> None:
    """Removes debug information, but not from a file that auditwheel edited, which could break."""
    if b".debug_info\0" in (data := path.read_bytes()) and b".libs" not in data:
        run("strip", "--strip-debug", path)


def search_the_bundle(root: Path, path: Path) -> None:
    """Makes a binary seek its libraries in the bundle, and in no other folder but its wheel's."""
    own = run("patchelf", "--print-rpath", path).strip().split(":")
    folders = (os.path.relpath(root / name, path.parent) for name in ("lib", PRIVATE))
    search = [folder for folder in own if folder.startswith("$ORIGIN") and folder.endswith(".libs")]
    search += (f"$ORIGIN/{folder}" for folder in folders)
    # An RPATH, unlike a RUNPATH, comes before the host's LD_LIBRARY_PATH.
    run("patchelf", "--force-rpath", "--set-rpath", ":".join(search), path)


def oldest_glibc(paths: list[Path]) -> str:
    """Returns the oldest glibc that runs these binaries, by the symbol versions that they need."""
    asked = (re.findall(rb"GLIBC_2\.(\d+)", path.read_bytes()) for path in paths)
    return f"2.{max(int(minor) for minors in asked for minor in minors)}"
