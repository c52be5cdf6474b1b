"""Merges a caller's options for pictures with those that a packed model stores."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from lite.arguments import require_type
from lite.errors import InvalidInput, InvalidModel, require_known
from lite.inputs.metadata import implied_pictures, stored
from lite.inputs.pictures import Pictures, require_suitable
from lite.model import Model, loaded

Preprocessing = Pictures | Mapping[str, Any]  # all fields, or some by name

_FIELDS = [field.name for field in dataclasses.fields(Pictures)]


def _changed(pictures: Pictures, fields: Mapping[str, Any]) -> Pictures:
    require_known("picture option", fields, _FIELDS)
    require_type("crop", fields.get("crop", False), bool, "true or false")
    return dataclasses.replace(pictures, **fields)


def pictures_for(model: Model, given: Preprocessing | None) -> Pictures:
    require_type("pictures", given, Pictures | Mapping | None, "a lite.batch.Pictures or a dict")
    if isinstance(given, Pictures):
        return given
    fields = stored(model, "pictures")
    try:
        require_type('"pictures"', fields, dict | None, "a JSON object")
        packed = _changed(Pictures(), implied_pictures(model) | (fields or {}))
    except InvalidInput as error:
        label = loaded(model).label
        raise InvalidModel(f"the picture options of {label} are wrong: {error}") from None
    return _changed(packed, given or {})


def require_picture_input(model: Model, pictures: Pictures) -> None:
    """Raises an error unless some input of the model can take a picture with these options."""
    faults = []
    for info in sorted(model.inputs, key=lambda info: len(info.shape) not in (3, 4)):
        try:
            require_suitable(info, pictures)
            return
        except InvalidInput as fault:
            faults.append(f": {fault}")
    raise InvalidInput(f"the picture options suit no input{''.join(faults[:1])}")
