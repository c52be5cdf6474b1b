"""The manual is true: its examples run, its links lead somewhere, its table is current."""

import re
import shutil
import subprocess
import sys

import pytest

import lite
import operator_table
from recorded import MODELS, ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    shutil.copytree(MODELS, tmp_path / "models")
    command = [sys.executable, "-W", "error", "-c", "\n".join(examples(page))]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")


def test_links():
    for page in PAGES:
        for target in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page, target)


def test_links_to_sections():
    def sections(page):
        titles = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in PAGES:
        for target, section in re.findall(r"\]\(([\w./-]*)#([\w-]+)\)", page.read_text("utf-8")):
            assert section in sections(page.parent / target if target else page), (page, section)


def test_the_sources_name_only_pages_that_exist() -> None:
    folders = ("lite", "cli", "capi", "benchmarks", "models", "tests")
    missing = [
        (path, page)
        for path in (path for name in folders for path in (ROOT / name).rglob("*"))
        if path.suffix in (".py", ".c", ".h", ".rs")
        and "target" not in path.relative_to(ROOT).parts
        for page in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text("utf-8"))
        if not (ROOT / page).exists()
    ]
    assert missing == []


def test_the_readme_leads_to_every_page() -> None:
    readme = (ROOT / "README.md").read_text("utf-8")
    pages = [page.relative_to(ROOT).as_posix() for page in (ROOT / "docs").rglob("*.md")]
    assert [page for page in pages if f"({page})" not in readme] == []


def test_every_public_name_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert [n for n in lite.__all__ if not re.search(rf"\blite\.{n}\b|`{n}[`(.]", manual)] == []


def test_the_operator_table_is_current():
    assert operator_table.PAGE.read_text("utf-8") == operator_table.page()
