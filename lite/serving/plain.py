"""Plain requests: the body is a file of arrays, a picture, a form, or JSON by input name."""

import functools
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from starlette.requests import Request

from lite.batch.worker_spec import WorkerSpec
from lite.errors import InvalidInput, quoted
from lite.inputs.arrays import write_arrays
from lite.inputs.feeds import Feed, Item
from lite.inputs.labels import TOP, top_classes
from lite.inputs.room import Room
from lite.serving import forms, json_text
from lite.serving.questions import JSON, TEXT_BYTES, Extent, Question, Reply

NPZ = "application/x-npz"
Labels = Mapping[str, Sequence[str]]  # by output


def read_request(
    request: Request, body: bytes, spec: WorkerSpec, labels: Labels, room: Room
) -> Question:
    top = request.query_params.get("top", str(TOP)) if labels else str(TOP)
    if not (top.isdecimal() and len(top) < 10 and int(top)):
        raise InvalidInput(f"top must be a number from 1 up, not {quoted(top)}")
    item: Item = body
    if forms.is_form(request.headers):
        item = forms.read_form(request.headers, body, [info.name for info in spec.inputs])
    if isinstance(item, bytes) and _is_json(item):
        item = _from_json(item, room)
    feed = spec.feed(item, room)
    if NPZ in request.headers.get("accept", ""):
        return Question(feed, lambda outputs: sum(o.nbytes for o in outputs.values()), _as_npz)
    size = functools.partial(_json_bytes, labels, int(top))
    return Question(feed, size, functools.partial(_as_json, labels, int(top)))


def _is_json(body: bytes) -> bool:
    return body[:64].removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"{", b"["))


def _from_json(body: bytes, room: Room) -> Feed:
    json_text.require_few_lists(body, room)
    try:
        # As objects first: numpy would make null a NaN, and every item as wide as the longest text.
        arrays = {name: np.array(values, object) for name, values in json.loads(body).items()}
        if any(None in values.ravel().tolist() for values in arrays.values()):
            raise ValueError
        return {name: values.astype(np.float64) for name, values in arrays.items()}
    except (ValueError, TypeError, OverflowError, AttributeError, RecursionError) as error:
        reason = f": {error}" if isinstance(error, json.JSONDecodeError) else ""
        raise InvalidInput(
            f"the JSON must map each input's name to lists of numbers with equal rows{reason}"
        ) from None


def _as_npz(outputs: Feed) -> Reply:
    write_arrays(file := io.BytesIO(), outputs)
    return Reply(NPZ, binary=[file.getvalue()])


def _json_bytes(labels: Labels, top: int, outputs: Mapping[str, Extent]) -> int:
    classes = sum(outputs[name].top_bytes(top, names) for name, names in labels.items())
    return classes + TEXT_BYTES * sum(output.values for output in outputs.values())


def _as_json(labels: Labels, top: int, outputs: Feed) -> Reply:
    """An output that has `labels` is followed by its `top` classes, as NAME_top."""
    document: dict[str, Any] = dict(outputs)
    for name, names in labels.items():
        key = f"{name}_top"
        while key in document:
            key += "_"
        if outputs[name].size == len(names) * (len(outputs[name]) if outputs[name].ndim > 1 else 1):
            document[key] = [
                entry | {"value": json_text.to_json(np.array(entry["value"]))}
                for entry in top_classes(outputs[name], top, names)
            ]
    return Reply(JSON, document)
