"""Merges a caller's options for pictures with those that a model stores."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from lite.arguments import require_type
from lite.errors import InvalidInput
from lite.model import Model, loaded
from lite.pictures.options import Pictures, canvas_of, changed, stated

Preprocessing = Pictures | Mapping[str, Any]  # all fields, or some by name


def merged(model: Model, given: Preprocessing | None) -> Pictures:
    """Returns the options that make the model's own input of a picture."""
    require_type("pictures", given, Pictures | Mapping | None, "a lite.Pictures or a dict")
    if isinstance(given, Pictures):
        return given
    return changed(model.pictures or Pictures(), given or {})


def pictures_for(model: Model, given: Preprocessing | None) -> Pictures:
    """Returns the options with which a file is read. A model that takes pictures does the rest."""
    options = merged(model, given)
    if model.picture_input is None:
        return options
    own = model.pictures or Pictures()
    if dataclasses.replace(options, depth=own.depth) != own:
        raise InvalidInput(
            f"{loaded(model).label} prepares pictures itself, and takes no other options for them"
        )
    depth = None if options.depth == "any" else options.depth
    return Pictures(size=(), layout="nhwc", channels=model.picture_input, depth=depth)


def require_picture_input(model: Model, pictures: Pictures) -> None:
    """Raises an error unless some input of the model can take a picture with these options."""
    faults = []
    for info in sorted(model.inputs, key=lambda info: len(info.shape) not in (3, 4)):
        try:
            canvas_of(info.shape, str(info), pictures)
            return
        except InvalidInput as fault:
            faults.append(f": {fault}")
    raise InvalidInput(f"the picture options suit no input{''.join(faults[:1])}")


def preprocessing_text(model: Model) -> str:
    """Returns the stored options and the `picture_input` as JSON, or "" if there are none."""
    fields = stated(model.pictures or Pictures())
    fields |= {"picture_input": model.picture_input} if model.picture_input else {}
    return json.dumps(fields, separators=(",", ":")) if fields else ""
