"""Reads the inference requests of the Open Inference Protocol, and writes their responses.

Triton's extensions for binary tensors and for classification are part of it here.
"""

import functools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lite.errors import InvalidInput, no_such, quoted
from lite.inputs.feeds import Feed
from lite.inputs.labels import has_classes, top_classes
from lite.inputs.room import Room, TooLarge
from lite.ir.dtypes import Array
from lite.model import TensorInfo
from lite.serving import json_text, tensors
from lite.serving.questions import BINARY, JSON, TEXT_BYTES, Extent, Question, Reply
from lite.serving.tensors import datatype, shown

JSON_LENGTH = "Inference-Header-Content-Length"  # the header that says where binary data starts
VERSION = "1"  # of every model

_SHORT_HEADER = 2048  # bytes
_WORDS = {str: "a string", list: "a list", dict: "an object", bool: "true or false"}
_WORDS |= {int: "a whole number"}


class RequestedOutput(NamedTuple):
    name: str
    binary: bool
    classes: int = 0  # how many top classes stand for its values


@dataclass(frozen=True, eq=False)
class Served:
    """Holds what the protocol needs to know of a model."""

    name: str
    inputs: Sequence[TensorInfo]
    outputs: Sequence[str]
    labels: Mapping[str, Sequence[str]]  # by output
    is_batched: bool
    room: Room


class _Input(NamedTuple):
    name: str
    what: str  # for messages
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    data: list[Any] | int  # its values, or the number of their bytes after the JSON


def json_length(header: bytes | None, body: bytes) -> int:
    if header is None:
        return len(body)
    if not (header.isdigit() and len(header) < 20 and int(header) <= len(body)):
        raise InvalidInput(
            f"{JSON_LENGTH} must be from 0 to the body's {len(body)} bytes, "
            f"not {quoted(header.decode('latin-1'))}"
        )
    return int(header)


def read_request(body: bytes, length: int, model: Served) -> Question:
    """Decodes a request.

    Its first `length` bytes are JSON, and the binary inputs follow in order.
    """
    if not body:
        raise InvalidInput("the request is empty")
    if not length:
        all_binary = [RequestedOutput(name, True) for name in model.outputs]
        return _question(model, all_binary, None)._replace(feed=_raw(body, model.inputs))
    is_header = length < min(len(body), _SHORT_HEADER)
    inputs, question = (_parsed_header if is_header else _parsed)(body[:length], model)
    return Question(_feed(inputs, memoryview(body)[length:], model), *question[1:])


def _parsed(text: bytes, model: Served) -> tuple[list[_Input], Question]:
    """Reads a request's JSON. The question has no feed yet."""
    try:
        document = json_text.loads(text, model.room)
    except TooLarge:
        raise
    except (ValueError, RecursionError) as error:
        raise InvalidInput(
            f"the request is no JSON: {error}. Files and forms go to /models/NAME"
        ) from None
    what = "the request"
    parameters = _parameters(document, what)
    binary = _field(parameters, "binary_data_output", bool, what, False)
    if not 0 <= (microseconds := _field(parameters, "timeout", int, what, 0)) < 2**64:
        raise InvalidInput(f'the "timeout" of {what} must be microseconds from 0 up')
    wanted = [_output(item, binary) for item in _field(document, "outputs", list, what, [])]
    _require_known("output", [output.name for output in wanted], model.outputs)
    inputs = _inputs(_field(document, "inputs", list, what), model.inputs)
    question = _question(
        model,
        wanted or [RequestedOutput(name, binary) for name in model.outputs],
        _field(document, "id", str, what, None),
    )
    return inputs, question._replace(timeout=microseconds / 1e6 or math.inf)


# A client of binary tensors sends the same JSON each time, and it takes longer than a small model.
_parsed_header = functools.lru_cache(256)(_parsed)


def _question(model: Served, wanted: list[RequestedOutput], id: str | None) -> Question:
    def answer_bytes(outputs: Mapping[str, Extent]) -> int:
        size = 0
        for name, binary, classes in wanted:
            if classes:
                size += outputs[name].top_bytes(classes, model.labels.get(name))
            else:
                size += outputs[name].nbytes if binary else outputs[name].values * TEXT_BYTES
        return size

    return Question({}, answer_bytes, functools.partial(_reply, model, wanted, id))


def _field(owner: object, key: str, kind: type, what: str, default: Any = ...) -> Any:
    if not isinstance(owner, dict):
        raise InvalidInput(f"{what} must be a JSON object, not {shown(owner)}")
    if (value := owner.get(key)) is None:
        if default is ...:
            raise InvalidInput(f'{what} has no "{key}"')
        return default
    if type(value) is not kind:
        raise InvalidInput(f'the "{key}" of {what} must be {_WORDS[kind]}, not {shown(value)}')
    return value


def _parameters(owner: object, what: str) -> Any:
    parameters = _field(owner, "parameters", dict, what, {})
    if "shared_memory_region" in parameters:
        raise InvalidInput(f"{what} is in shared memory, which this server does not take")
    return parameters


def _require_known(role: str, names: Sequence[str], known: Collection[str]) -> None:
    for at, name in enumerate(names):
        if name not in known:
            raise no_such(role, name, known)
        if name in names[:at]:
            raise InvalidInput(f"the request names the {role} {quoted(name)} twice")


def _output(item: object, binary: bool) -> RequestedOutput:
    name = _field(item, "name", str, "an output")
    what = f"output {quoted(name)}"
    parameters = _parameters(item, what)
    if (classes := _field(parameters, "classification", int, what, 0)) < 0:
        raise InvalidInput(f'the "classification" of {what} cannot be negative')
    return RequestedOutput(name, _field(parameters, "binary_data", bool, what, binary), classes)


def _inputs(items: list[Any], infos: Sequence[TensorInfo]) -> list[_Input]:
    dtypes, inputs = {info.name: info.dtype for info in infos}, []
    names = [_field(item, "name", str, "an input") for item in items]
    _require_known("input", names, dtypes)
    for name, item in zip(names, items, strict=True):
        what, dtype = f"input {quoted(name)}", dtypes[name]
        if (given := _field(item, "datatype", str, what)) != datatype(dtype):
            raise InvalidInput(f"{what} must be {datatype(dtype)}, not {quoted(given)}")
        shape = tensors.checked_shape(_field(item, "shape", list, what), what)
        size = _field(_parameters(item, what), "binary_data_size", int, what, None)
        if size is not None and item.get("data") is not None:
            raise InvalidInput(f'{what} has both "data" and binary data')
        data = _field(item, "data", list, what) if size is None else size
        inputs.append(_Input(name, what, dtype, shape, data))
    return inputs


def _feed(inputs: Sequence[_Input], binary: memoryview, model: Served) -> Feed:
    feed = {}
    for name, what, dtype, shape, data in inputs:
        if isinstance(data, list):
            feed[name] = tensors.from_json(data, dtype, shape, what)
        elif not 0 <= data <= len(binary):
            raise InvalidInput(
                f"{what} claims {shown(data)} bytes of binary data, and {len(binary)} are left "
                f"after the JSON, whose length is the header {JSON_LENGTH}"
            )
        else:
            feed[name] = tensors.from_bytes(binary[:data], dtype, shape, what)
            binary = binary[data:]
    if binary:
        raise InvalidInput(f"{len(binary):,} bytes of binary data belong to no input")
    return {i.name: feed[i.name] for i in model.inputs if i.name in feed}  # one order, for joining


def _raw(body: bytes, inputs: Sequence[TensorInfo]) -> Feed:
    """Reads a body that is just the values of a model's only input. Their number sizes axis 0."""
    if len(inputs) != 1:
        raise InvalidInput(f"{JSON_LENGTH} may be 0 only for a model with one input")
    name, shape, dtype = inputs[0]
    row = [size or 0 for size in shape[1:]]
    rows = len(body) // (math.prod(row) * dtype.itemsize or 1)
    what = f"input {quoted(name)}"
    return {name: tensors.from_bytes(memoryview(body), dtype, [rows or 1, *row], what)}


def _reply(model: Served, wanted: list[RequestedOutput], id: str | None, outputs: Feed) -> Reply:
    entries, parts = [], []
    for name, binary, classes in wanted:
        values = outputs[name]
        entry: dict[str, Any] = {"name": name}
        data: object
        if classes:
            shape, texts = _classification(values, classes, model.labels.get(name))
            # Triton has an axis of items only where it declares a batch.
            is_bare = not model.is_batched and shape[:-1] == [1]
            entry |= {"datatype": "BYTES", "shape": shape[-1:] if is_bare else shape}
            data = tensors.texts_to_bytes(texts) if binary else texts
        else:
            entry |= {"datatype": datatype(values.dtype), "shape": values.shape}
            data = tensors.to_bytes(values) if binary else values.ravel()
        if isinstance(data, bytes):
            parts.append(data)
            entry["parameters"] = {"binary_data_size": len(data)}
        else:
            entry["data"] = data
        entries.append(entry)
    document = {"model_name": model.name, "model_version": VERSION, "outputs": entries}
    return Reply(
        BINARY if parts else JSON, document if id is None else {"id": id} | document, parts
    )


def _classification(
    values: Array, count: int, labels: Sequence[str] | None
) -> tuple[list[int], list[str]]:
    """Returns a shape and the top classes of each item, as `VALUE:INDEX` or `VALUE:INDEX:LABEL`."""
    items, classes = ([len(values)], values.shape[1:]) if values.ndim > 1 else ([], values.shape)
    fits = labels is not None and has_classes(values.shape, labels)
    texts = [
        f"{values.dtype.type(top['value']) + 0!s}:{top['index']}"
        + (f":{top['label']}" if fits else "")
        for top in top_classes(values, count, labels if fits else None)
    ]
    return [*items, min(count, math.prod(classes))], texts
