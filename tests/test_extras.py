"""The name `lite` on PyPI is another project's: nothing may tell a user to install by it."""

import importlib.util
import re
import sys

import pytest

import lite
from lite.extras import install_command
from lite.workers.cluster import require_ray
from recorded import ROOT

NAME = r"""(?<![\w./=-])lite(?![\w/:-]|\.\w|'s| @)"""
BY_NAME = re.compile(
    rf"{NAME}\[[a-z{{]"  # with an extra
    rf"|\b(pip[3x]?|uv|conda|mamba|poetry|pdm)( tool)? (install|add)( +[^\s`&|;#]+)*? +[\"']?{NAME}"
    rf"|\b(uvx|pipx run)( +-\S+)* +[\"']?{NAME}"
    r"|pypi\.org/project/lite\b"
)
FOLDERS = ("lite", "cli", "capi", "docs", "benchmarks", "models")
SUFFIXES = (".py", ".md", ".toml", ".c", ".h", ".cpp", ".rs", ".go", ".java", ".cmake", ".sh")


@pytest.mark.parametrize(
    ("text", "wrong"),
    [
        ("install it as `lite[ray]`", True),
        ('f"lite[{extra}]"', True),
        ("pip install lite", True),
        ("Run pip3 install -U numpy 'lite>=0.1'.", True),
        ("uv add lite", True),
        ("uvx --from lite lite-run", True),
        ('pip install ".[ray]"', False),
        ("pip install dist/lite-0.1.0.tar.gz ./lite", False),
        ('pip install "lite @ git+file:///src/lite"', False),
        ("`pip install .` builds lite", False),
    ],
)
def test_the_pattern(text, wrong):
    assert bool(BY_NAME.search(text)) == wrong


def test_no_message_or_page_installs_by_name():
    paths = [*ROOT.iterdir(), *(path for name in FOLDERS for path in (ROOT / name).rglob("*"))]
    found = [
        f"{path}: {line}"
        for path in paths
        if path.suffix in SUFFIXES and "target" not in path.relative_to(ROOT).parts
        for line in path.read_text("utf-8").splitlines()
        if "lite" in line and BY_NAME.search(line)
    ]
    assert found == []


def test_the_command_names_the_extras_requirements(tmp_path, monkeypatch):
    (tmp_path / "lite-1.dist-info").mkdir()
    (tmp_path / "lite-1.dist-info/METADATA").write_text(
        "Name: lite\n"
        "Requires-Dist: numpy>=2\n"
        'Requires-Dist: a[b,c]>=1; extra == "one"\n'
        'Requires-Dist: d<2; (os_name == "posix" or os_name == "nt") and extra == "one"\n'
        'Requires-Dist: e; extra == "one-more"\n'
    )
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    assert install_command("one") == 'pip install "a[b,c]>=1" "d<2"'
    assert install_command("newer") == 'pip install ".[newer]"'


def test_without_ray(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(lite.Error, match=r'`pip install "ray\[data,serve\]'):
        require_ray()
