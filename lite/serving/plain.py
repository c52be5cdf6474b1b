"""Reads plain requests, whose body is a file of arrays, a picture, a form, or JSON by input."""

import functools
import io
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from starlette.requests import Request

from lite.errors import InvalidInput, quoted
from lite.inputs.arrays import write_arrays
from lite.inputs.feeds import Feed, Item, refuse_misspelt
from lite.inputs.labels import TOP, top_classes
from lite.inputs.room import Room, TooLarge
from lite.ir.dtypes import Array
from lite.serving import forms, json_text
from lite.serving.questions import JSON, TEXT_BYTES, Extent, Question, Reply
from lite.tools.agreement import has_scores
from lite.workers.worker_spec import WorkerSpec

NPZ = "application/x-npz"
Labels = Mapping[str, Sequence[str]]  # by output


class _Top(NamedTuple):
    """Says which top classes an answer has."""

    most: int  # for each item
    labels: Labels
    is_asked: bool  # Without labels, every output of scores then has them.
    keeps_scores: bool


def _top(query: Mapping[str, str], labels: Labels) -> _Top:
    top, scores = query.get("top", str(TOP)), query.get("scores", "false")
    if not (top.isdecimal() and len(top) < 10 and int(top)):
        raise InvalidInput(f"top must be a number from 1 up, not {quoted(top)}")
    if scores.lower() not in ("", "1", "true", "0", "false"):
        raise InvalidInput(f"scores must be true or false, not {quoted(scores)}")
    is_asked = "top" in query
    return _Top(int(top), labels, is_asked, not is_asked or scores.lower() not in ("0", "false"))


def read_request(
    request: Request, body: bytes, spec: WorkerSpec, labels: Labels, room: Room
) -> Question:
    top = _top(request.query_params, labels)
    item: Item = body
    names = [info.name for info in spec.inputs]
    if forms.is_form(request.headers):
        item = forms.read_form(request.headers, body, names)
    if isinstance(item, bytes) and _is_json(item):
        item = _from_json(item, names, room)
    feed = spec.feed(item, room)
    if NPZ in request.headers.get("accept", ""):
        return Question(feed, lambda outputs: sum(o.nbytes for o in outputs.values()), _as_npz)
    size = functools.partial(_json_bytes, top)
    return Question(feed, size, functools.partial(_as_json, top))


def _is_json(body: bytes) -> bool:
    return body[:64].removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"{", b"["))


def _from_json(body: bytes, names: Sequence[str], room: Room) -> Feed:
    try:
        if not isinstance(document := json_text.loads(body, room), dict):
            raise ValueError
        feed = {name: _array(document[name]) for name in names if name in document}
    except TooLarge:
        raise
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        reason = f": {error}" if isinstance(error, json.JSONDecodeError) else ""
        raise InvalidInput(
            f"the JSON must map each input's name to lists of numbers with equal rows{reason}"
        ) from None
    refuse_misspelt(document, names)
    return feed


def _array(nested: Any) -> Array:
    def require_numbers(piece: list[Any]) -> None:
        if not {int, float, bool, str}.issuperset(map(type, piece)):  # numpy would make null a NaN
            raise ValueError

    shape, first = [], nested
    while isinstance(first, list):
        shape.append(len(first))
        first = first[0] if first else None
    if (values := json_text.flattened(nested, shape)) is None:
        raise ValueError
    return json_text.as_numbers(values, require_numbers).reshape(shape)


def _as_npz(outputs: Feed) -> Reply:
    write_arrays(file := io.BytesIO(), outputs)
    return Reply(NPZ, binary=[file.getvalue()])


def _json_bytes(top: _Top, outputs: Mapping[str, Extent]) -> int:
    ranked = top.labels or (outputs if top.is_asked else ())
    classes = sum(outputs[name].top_bytes(top.most, top.labels.get(name)) for name in ranked)
    whole = (y for name, y in outputs.items() if top.keeps_scores or name not in top.labels)
    return classes + TEXT_BYTES * sum(output.values for output in whole)


def _has_top(top: _Top, name: str, y: Array) -> bool:
    if name in top.labels:
        return y.size == len(top.labels[name]) * (len(y) if y.ndim > 1 else 1)
    return top.is_asked and not top.labels and has_scores(y)


def _as_json(top: _Top, outputs: Feed) -> Reply:
    """Replies in JSON. An output's top classes come as NAME_top, beside it or in its place."""
    ranked = [name for name, y in outputs.items() if _has_top(top, name, y)]
    document: dict[str, Any] = {
        name: y for name, y in outputs.items() if top.keeps_scores or name not in ranked
    }
    for name in ranked:
        key = f"{name}_top"
        while key in outputs or key in document:
            key += "_"
        document[key] = [
            entry | {"value": json_text.to_json(np.array(entry["value"]))}
            for entry in top_classes(outputs[name], top.most, top.labels.get(name))
        ]
    return Reply(JSON, document)
