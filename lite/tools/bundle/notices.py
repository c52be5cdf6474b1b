"""Finds the licence notices of what a bundle holds."""

import json
import re
import shutil
import sys
from pathlib import Path

from lite.errors import Error
from lite.tools.bundle.binaries import run
from lite.tools.bundle.contents import SITE, STANDARD_LIBRARY, Part, tree

FOLDER = Path("licenses")
_NOTICE = re.compile(r"\.dist-info/licenses/|(?i:licen[cs]e|copying|notice)[^/]*$")


def among_its_files(part: Part) -> dict[Path, Path]:
    found = {}
    for path, source in part.files.items():
        if _NOTICE.search(str(path)) and path.suffix not in (".py", ".so"):
            inner = path.relative_to(SITE if path.is_relative_to(SITE) else STANDARD_LIBRARY)
            name = re.sub(r".*\.dist-info/(licenses/)?", "", str(inner))
            found[FOLDER / part.name / name] = source
    return found


def _of_conda(source: Path, target: Path) -> dict[Path, Path]:
    """Finds the notices of the conda package that holds a library, in conda's cache of packages."""
    for record in Path(sys.base_prefix, "conda-meta").glob("*.json"):
        package = json.loads(record.read_bytes())
        if f"lib/{source.name}" in package.get("files", ()) and "extracted_package_dir" in package:
            return tree(Path(package["extracted_package_dir"], "info/licenses"), target)
    return {}


def _of_debian(source: Path, target: Path) -> dict[Path, Path]:
    """Finds the notices of the Debian package that holds a library, under /usr/lib or /lib."""
    try:
        owner = run("dpkg-query", "--search", f"*{str(source).removeprefix('/usr')}")
    except Error:
        return {}
    if not (notice := Path("/usr/share/doc", owner.partition(":")[0], "copyright")).exists():
        return {}
    cited = re.findall(rb"/usr/share/common-licenses/[\w.-]*\w", notice.read_bytes())
    paths = [notice, *(Path(path.decode()) for path in cited)]
    return {target / path.name: path for path in paths if path.exists()}


def of_library(name: str, source: Path) -> dict[Path, Path]:
    """Finds the notices of the conda or Debian package that holds a library."""
    source, target = source.resolve(), FOLDER / name
    is_pythons = source.is_relative_to(Path(sys.base_prefix).resolve())
    if is_pythons and (found := _of_conda(source, target)):
        return found
    return _of_debian(source, target) if shutil.which("dpkg-query") else {}
