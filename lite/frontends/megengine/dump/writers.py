"""Decides which release's reading of a file is the right one, where the header leaves it open."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from lite.errors import InvalidInput, InvalidModel, UnsupportedModel, quoted
from lite.frontends.graph import OperatorGraph
from lite.frontends.megengine.dump.assemble import assemble
from lite.frontends.megengine.dump.consistency import is_consistent
from lite.frontends.megengine.dump.flatbuffer import Damaged
from lite.frontends.megengine.dump.operators import Record, read_operator, varies
from lite.frontends.megengine.dump.releases import (
    RELEASES,
    Dialect,
    Header,
    Release,
    either,
    releases_named,
)


class Hints(NamedTuple):
    """Holds what can tell releases apart, besides the file."""

    writer: str | None = None  # as the user named it
    shapes_fit: Callable[[OperatorGraph], bool] = lambda graph: True


class _Reading(NamedTuple):
    graph: OperatorGraph
    writers: list[Release]


def read_graph(
    records: Sequence[Record],
    outputs: Sequence[int],
    header: Header,
    compressed: bool,
    hints: Hints,
) -> tuple[OperatorGraph, str]:
    """Returns the graph, and what to call its writer."""
    groups = _agreeing(records, header.possible_writers())
    disputed = len(groups) > 1
    if hints.writer is not None:
        groups = _named(groups, hints.writer, header)
    readings, errors = [], []
    for writers in groups:
        try:
            graph = assemble(records, outputs, writers[0].dialect, compressed)
        except Damaged as error:
            errors.append(error)
            continue
        if not disputed or is_consistent(graph):
            readings.append(_Reading(graph, writers))
    if not readings:
        reason = errors[0] if errors else Damaged("its operators do not fit together")
        if hints.writer is not None and disputed:
            raise InvalidModel(f"it is no dump of MegEngine {hints.writer} ({reason})")
        raise reason
    if len(readings) > 1:
        readings = [r for r in readings if hints.shapes_fit(r.graph)] or readings
    if len(readings) > 1:
        raise _ambiguous(readings)
    writers = [writer for writer in readings[0].writers if writer in header.likely_writers()]
    return readings[0].graph, hints.writer or header.writer_text(writers or readings[0].writers)


def _agreeing(records: Sequence[Record], writers: Sequence[Release]) -> list[list[Release]]:
    """Groups the writers by what these records mean to them."""
    dialects = {writer.dialect for writer in writers}
    if len(dialects) == 1:
        return [list(writers)]
    varying = [record for record in records if varies(record)]
    meanings = {dialect: _meaning(varying, dialect) for dialect in dialects}
    groups: dict[str | None, list[Release]] = {}
    for writer in writers:
        groups.setdefault(meanings[writer.dialect], []).append(writer)
    return list(groups.values())


def _meaning(records: Sequence[Record], dialect: Dialect) -> str | None:
    try:
        # As text, in which a NaN equals itself.
        return repr([read_operator(record, dialect) for record in records])
    except Damaged:
        return None


def _named(groups: list[list[Release]], writer: str, header: Header) -> list[list[Release]]:
    wanted = releases_named(writer)
    kept = [[release for release in group if release in wanted] for group in groups]
    if not any(kept):
        written = header.writer_text(header.likely_writers())
        raise InvalidInput(
            f"`writer` is {quoted(writer)}, but the file's header is that of MegEngine {written}"
        )
    return [group for group in kept if group]


def _ambiguous(readings: Sequence[_Reading]) -> UnsupportedModel:
    differing = next(
        alike[0]
        for alike in zip(*(reading.graph.operators for reading in readings), strict=True)
        if len({repr((operator.params, operator.outputs)) for operator in alike}) > 1
    )
    names = "; another in ".join(
        either([w.name for w in sorted(r.writers, key=RELEASES.index)]) for r in readings
    )
    return UnsupportedModel(
        f"the file does not tell which release of MegEngine wrote it, and operator "
        f"#{differing.position} {differing.type} means one thing in {names}. "
        "Name the release with `writer`"
    )
