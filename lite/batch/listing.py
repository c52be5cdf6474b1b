"""Finds the files of a folder or glob, without holding their names."""

import fnmatch
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from lite.errors import InvalidInput, quoted_path

_EVERYTHING = ("**", "*")


class InputFiles(NamedTuple):
    """Stands for the files under `root` whose paths match `pattern`, part by part."""

    root: str
    pattern: tuple[str, ...]
    literal: bool = False  # the pattern is the name of one file

    @classmethod
    def named(cls, inputs: str | os.PathLike[str]) -> Self:
        """Parses a file, folder or glob.

        A path that exists is no glob, even with `[` or `*` in it.
        """
        path = Path(os.path.expanduser(inputs))
        if os.path.isdir(path):
            return cls(os.path.realpath(path), _EVERYTHING)
        root = next((parent for parent in path.parents if os.path.isdir(parent)), Path())
        pattern, literal = path.parts[len(root.parts) :], os.path.exists(path)
        if not literal and set("*?[").isdisjoint("".join(pattern)):
            raise InvalidInput(f"there is no file or folder {quoted_path(inputs)}")
        return cls(os.path.realpath(root), pattern + ("*",) * (pattern[-1] == "**"), literal)

    def files(self, but: str) -> Iterator[str]:
        """Yields the paths from the root, with `/`. A folder that cannot be listed ends in `/`.

        As in a shell, `*` and `**` match no hidden name. The folder `but` is left out.
        """
        if self.literal:
            return iter(self.pattern)
        return self._walk("", {0}, {os.path.realpath(but), self.root})

    def _walk(self, folder: str, places: set[int], closed: set[str]) -> Iterator[str]:
        """Yields the matching files under `folder`.

        `places` are the indices of the pattern's parts that a name in this folder may match.
        """
        pattern, last = self.pattern, len(self.pattern) - 1
        for at in range(last):
            places = places | {at + 1} if at in places and pattern[at] == "**" else places
        try:
            entries = os.scandir(os.path.join(self.root, folder))
        except OSError:
            if not folder:
                raise
            yield folder
            return
        with entries:
            for entry in entries:
                name = entry.name
                matched = [at for at in places if _matches(name, pattern[at])]
                if not _is_folder(entry):
                    if last in matched:
                        yield folder + name
                elif inner := {at + (pattern[at] != "**") for at in matched if at < last}:
                    real = os.path.realpath(entry)
                    if real not in closed:  # or a link would lead in a circle
                        yield from self._walk(f"{folder}{name}/", inner, closed | {real})


def _matches(name: str, part: str) -> bool:
    return (part[0] == "." or name[0] != ".") and fnmatch.fnmatch(name, part)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # reading it will tell why
        return False


def key_of(path: str) -> str:
    """Returns a path as a key. Parquet's text is UTF-8, so other bytes are written as `\\xff`."""
    return os.fsencode(path).decode("utf-8", "backslashreplace")
