"""Reads and writes what lite stores beside a graph: picture options, labels, a tuning, ranges.

A packed model has it among its settings, and an export among its properties. A part is checked only
when it is needed, so a model loads whatever stands in the others. docs/model-files.md has the form.
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from lite.arguments import require_type
from lite.errors import InvalidInput, InvalidModel, printable
from lite.pictures.options import Pictures, changed, checked_order, stated
from lite.tuning.record import Tuning, parsed_tuning

KEY = "lite_metadata"  # MegEngine Lite passes over keys that it does not know.
# A pack names this parser if its metadata changes the inputs, so that other runtimes refuse it.
PARSER = "lite_picture_input"
_VERSION = 3
_UNSTATED_IN_1 = {"channels": "rgb", "depth": "any"}
_PARTS_OF_2 = {"pictures", "labels"}
_PICTURES_OF_2 = {"size", "crop", "layout", "channels", "depth", "mean", "scale"}


def checked_labels(table: object, what: str) -> list[str]:
    if not isinstance(table, list) or not all(isinstance(name, str) for name in table):
        raise InvalidInput(f"{what} is no list of names, and no names by number from 0")
    if not any(table):
        raise InvalidInput(f"{what} holds no labels")
    return table


class Metadata(NamedTuple):
    entry: Any = None  # as the file has it
    label: str = "the model"  # what to call the file in an error

    def _checked(self) -> dict[str, Any]:
        if self.entry is None:
            return {"version": _VERSION}
        if not isinstance(self.entry, dict) or "version" not in self.entry:
            raise InvalidModel(f'the "{KEY}" of {self.label} is no JSON object with a "version"')
        if self.entry["version"] not in range(1, _VERSION + 1):
            raise InvalidModel(
                f'{self.label} has version {printable(repr(self.entry["version"]))} of "{KEY}", '
                f"and this lite knows only 1 to {_VERSION}"
            )
        return self.entry

    def _for_a_load(self, name: str) -> Any:
        """Returns a part that every load asks for. Metadata of another version has none."""
        is_known = isinstance(self.entry, dict) and self.entry.get("version") == _VERSION
        return self.entry.get(name) if is_known else None

    @contextlib.contextmanager
    def reading(self, part: str) -> Iterator[None]:
        """Reports a wrong value as a fault of the file."""
        try:
            yield
        except InvalidInput as error:
            raise InvalidModel(f"{self.label} stores wrong {part}: {error}") from None

    @property
    def labels(self) -> list[str] | None:
        table = self._checked().get("labels")
        with self.reading("labels"):
            return None if table is None else list(checked_labels(table, '"labels"'))

    @property
    def pictures(self) -> Pictures | None:
        fields = self._checked().get("pictures")
        implied = _UNSTATED_IN_1 if self._checked()["version"] == 1 else {}
        with self.reading("picture options"):
            require_type('"pictures"', fields, dict | None, "a JSON object")
            return changed(Pictures(), implied | (fields or {})) if fields or implied else None

    @property
    def picture_input(self) -> str | None:
        """Gives the order of the colours in the decoded pictures that the model takes."""
        order = self._checked().get("picture_input")
        with self.reading("picture options"):
            return checked_order(order)

    @property
    def changes_inputs(self) -> bool:
        """Tells whether a load must put the preprocessing before the graph. An export has it."""
        is_asked = isinstance(self.entry, dict) and self.entry.get("picture_input") is not None
        return is_asked and not self.entry.get("in_graph")

    @property
    def tuning(self) -> Tuning | None:
        if (document := self._for_a_load("tuning")) is None:
            return None
        with self.reading("settings"):
            return parsed_tuning(document, '"tuning"')

    @property
    def shape_ranges(self) -> Mapping[str, Any]:
        ranges = self._for_a_load("shape_ranges")
        with self.reading("settings"):
            require_type('"shape_ranges"', ranges, dict | None, "a JSON object")
        return ranges or {}

    @property
    def source_sha256(self) -> str | None:
        """Gives the hash that an ONNX file had, before its external weights were put into it."""
        found = self._for_a_load("source_sha256")
        return found if isinstance(found, str) else None

    def with_parts(self, **news: Any) -> "Metadata":
        """Replaces parts, or removes those that are None. It takes the oldest version that can."""
        own = {**self._checked(), "pictures": self.pictures and stated(self.pictures), **news}
        parts = {name: part for name, part in own.items() if part and name != "version"}
        is_old = parts.keys() <= _PARTS_OF_2 and _PICTURES_OF_2.issuperset(
            parts.get("pictures", ())
        )
        return self._replace(
            entry={"version": 2 if is_old else _VERSION, **parts} if parts else None
        )

    def without_settings(self) -> "Metadata":
        """Leaves out the tuning and the shape ranges."""
        if not (self._for_a_load("tuning") or self._for_a_load("shape_ranges")):
            return self
        return self._replace(entry={**self.entry, "tuning": None, "shape_ranges": None})
