"""Adds labels and preprocessing to a model that is to be packed, exported or compiled."""

from typing import Any

from lite.errors import InvalidInput
from lite.inputs.labels import Labels, class_outputs, labels_for
from lite.inputs.preprocessing import Preprocessing, merged, pictures_for, require_picture_input
from lite.model import Model, loaded, with_metadata
from lite.pictures.options import checked_order, stated


def annotated(
    model: Model,
    pictures: Preprocessing | None = None,
    labels: Labels | None = None,
    picture_input: str | None = None,
) -> Model:
    """Returns the model as if it stored these too. With `picture_input`, it takes pictures."""
    if not pictures and labels is None and picture_input is None:
        return model
    picture_input = checked_order(picture_input)
    parts: dict[str, Any] = {"labels": labels_for(model, labels)}
    if model.picture_input is None:
        parts |= {"pictures": stated(merged(model, pictures)), "picture_input": picture_input}
    elif picture_input in (None, model.picture_input):
        pictures_for(model, pictures)  # It refuses other options than the model's own.
    else:
        raise InvalidInput(f"{loaded(model).label} takes {model.picture_input} pictures already")
    result = with_metadata(model, loaded(model).metadata.with_parts(**parts))
    require_usable_metadata(result)
    return result


def require_usable_metadata(model: Model) -> None:
    """Raises an error unless the labels suit an output, and the picture options an input."""
    if (labels := labels_for(model, None)) is not None:
        class_outputs({info.name: info.shape for info in model.outputs}, labels)
    if model.pictures is not None and model.picture_input is None:
        require_picture_input(model, model.pictures)
