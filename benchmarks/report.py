"""Print the figures that compare.py left in FOLDER as Markdown. It measures nothing.

Usage: python benchmarks/report.py FOLDER [--docs]
"""

import argparse
import re
import sys
from pathlib import Path

from comparison import chart, starting, tables
from comparison.results import Results
from comparison.suite import BENCHMARKS

PAGE = BENCHMARKS.parent / "docs/performance.md"
# In the page, each stands between <!-- NAME --> and <!-- end -->.
SECTIONS = {
    "machine": tables.machine,
    "summary": tables.summary,
    "chart": lambda _: "![Speed of each runtime over MegEngine Lite, by network](performance.svg)",
    "steady": tables.steady_runs,
    "families": tables.families,
    "digits": tables.digits,
    "starts": lambda results: tables.starts(results, starting.PYTHON_KEYS),
    "c_starts": lambda results: tables.starts(results, starting.C_KEYS),
}


def show(results: Results) -> None:
    for name in ("machine", "steady", "families", "starts", "c_starts", "digits"):
        print(SECTIONS[name](results), end="\n\n")
    print(tables.summary(results, with_aims=True), end="\n\n")
    for row, key in results.faults():
        print(f"FAULT {row}, {key}: {results.get(row, key)['fault']}")
    for row, figures in results.rows.items():
        for key, figure in figures.items():
            for note in figure.get("notes", ()):
                print(f"NOTE {row}, {key}: {note}")
    commits = {figure["commit"] for row in results.rows.values() for figure in row.values()}
    print(f"From {results.path}, with lite at {', '.join(sorted(commits))}")


def write_docs(results: Results) -> None:
    """A measure that was not taken at all is left out."""
    taken = [measure for measure in tables.measures(results) if measure.ratios]
    if lacking := [measure.title for measure in taken if measure.ratios.mean is None]:
        sys.exit(f"the docs stay as they are, since figures are missing or wrong: {lacking[0]}")
    page = PAGE.read_text()
    for name, section in SECTIONS.items():
        marked = re.search(f"<!-- {name} -->(.*?)<!-- end -->", page, re.DOTALL)
        if not marked:
            sys.exit(f"{PAGE} lacks the mark <!-- {name} -->")
        page = f"{page[: marked.start(1)]}\n\n{section(results)}\n\n{page[marked.end(1) :]}"
    PAGE.with_suffix(".svg").write_text(chart.svg(results))
    PAGE.write_text(page)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--docs", action="store_true", help="rewrite docs/performance.md and .svg")
    arguments = parser.parse_args()
    results = Results(arguments.folder)
    if not results.rows:
        parser.error(f"there are no figures in {results.path}; run compare.py first")
    show(results)
    if arguments.docs:
        write_docs(results)


if __name__ == "__main__":
    main()
