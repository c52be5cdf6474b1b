"""Plain requests: the body is a file of arrays, a picture, or JSON by input name."""

import io
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lite.batch.worker_spec import WorkerSpec
from lite.errors import InvalidInput
from lite.inputs.arrays import write_arrays
from lite.inputs.feeds import Feed
from lite.inputs.labels import top_classes
from lite.network import Network
from lite.serving.tensors import to_json

NPZ, JSON = "application/x-npz", "application/json"


def description(network: Network) -> dict[str, Any]:
    return {
        role: [{"name": i.name, "shape": i.shape, "dtype": i.dtype.name} for i in infos]
        for role, infos in (("inputs", network.inputs), ("outputs", network.outputs))
    }


def read_request(body: bytes, spec: WorkerSpec, limit: int) -> Feed:
    is_json = body[:64].removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"{", b"["))
    return spec.feed(_from_json(body) if is_json else body, limit)


def _from_json(body: bytes) -> Feed:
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


def write_response(
    outputs: Feed, kind: str, labels: Mapping[str, Sequence[str]], top: int
) -> bytes:
    """In JSON, an output that has `labels` is followed by its `top` classes, as NAME_top."""
    if kind == NPZ:
        file = io.BytesIO()
        write_arrays(file, outputs)
        return file.getvalue()
    document = {name: to_json(values) for name, values in outputs.items()}
    for name, names in labels.items():
        key = f"{name}_top"
        while key in document:
            key += "_"
        if outputs[name].size == len(names) * (len(outputs[name]) if outputs[name].ndim > 1 else 1):
            document[key] = [
                entry | {"value": to_json(np.array(entry["value"]))}
                for entry in top_classes(outputs[name], top, names)
            ]
    return json.dumps(document).encode()
