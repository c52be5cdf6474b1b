"""Reads the files that hold an ONNX model's external weights, and only those in its folder."""

import mmap
import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath

from lite.errors import InvalidModel, quoted

Data = bytes | mmap.mmap


class SideFiles:
    """Gives each side file by the name that the model has for it, and remembers what it has read.

    `model` is the path of the model's file, if it has one. `known` has files that were read before.
    """

    def __init__(
        self, model: str | None = None, mapped: bool = False, known: Mapping[str, Data] = {}
    ) -> None:
        self._model, self._mapped, self.read = model, mapped, dict(known)

    def __getitem__(self, name: str) -> Data:
        if name not in self.read:
            try:
                self.read[name] = self._contents(self._path(name))
            except OSError as error:
                raise InvalidModel(
                    f"its weights are in {quoted(name)}, which cannot be read: {error.strerror}. "
                    "Keep that file beside the model"
                ) from None
        return self.read[name]

    def _path(self, name: str) -> Path:
        about = f"its weights are in {quoted(name)}"
        if self._model is None:
            raise InvalidModel(f"{about}. Load it by its path, so that lite finds that file")
        forms = PurePosixPath(name), PureWindowsPath(name)
        if "\0" in name or any(form.anchor or ".." in form.parts for form in forms):
            raise InvalidModel(f"{about}, outside its own folder")
        # In a model hub's cache, both files are links into one other folder.
        given = Path(self._model)
        folders = (Path(os.path.realpath(given.parent)), Path(os.path.realpath(given)).parent)
        path = Path(os.path.realpath(given.parent / name, strict=True))
        if not any(map(path.is_relative_to, folders)):
            raise InvalidModel(f"{about}, which is a link out of its own folder")
        if not path.is_file():
            raise InvalidModel(f"{about}, which is no regular file")
        return path

    def _contents(self, path: Path) -> Data:
        with open(path, "rb") as file:
            if self._mapped and path.stat().st_size:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            return file.read()
