"""Runs a model as a step of a Ray Data pipeline."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np

from lite.arguments import require_type
from lite.errors import InvalidInput, listed, quoted, require_known
from lite.inputs.feeds import Feed
from lite.inputs.preprocessing import Preprocessing
from lite.ir.dtypes import Array
from lite.model import Model, Source
from lite.workers.worker_spec import WorkerSpec


class Predictor:
    """Runs a model in `Dataset.map_batches`. A row is one input, and outputs replace its columns.

    An input is read from the column of its name, or from the one that `columns` gives for it.
    Rows are joined along axis 0 only with a `batch_size`. `options` go to `Network`.
    """

    def __init__(
        self,
        model: Model | Source,
        *,
        columns: Mapping[str, str] | None = None,
        batch_size: int | None = None,
        pictures: Preprocessing | None = None,
        **options: Any,
    ) -> None:
        require_type("columns", columns, Mapping | None, "a dict by input")
        for column in (columns or {}).values():
            require_type("each of columns", column, str, "a column's name")
        options["threads"] = options.get("threads") or 1  # what Ray reserves unless told
        self._spec = WorkerSpec(model, batch_size, pictures, options)
        self._columns = {info.name: info.name for info in self._spec.inputs}
        require_known("input", columns or (), self._columns)
        self._columns |= columns or {}
        self._runner = self._spec.open()
        # The outputs whose axis 0 is that of the inputs, by their shapes.
        sizes = {info.shape[:1] for info in self._spec.inputs}
        self._by_row = {i.name for i in self._runner.network.outputs if i.shape[:1] in sizes}

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Array]:
        require_type("batch", batch, Container, "a dict by column")
        given = {name: batch[column] for name, column in self._columns.items() if column in batch}
        if not given:
            wanted = listed(self._columns.values())
            raise InvalidInput(f"the model reads the columns {wanted}; there are {listed(batch)}")
        results = {name: batch[name] for name in batch if name not in self._columns.values()}
        items = [
            {name: _cell(value) for name, value in zip(given, row, strict=True)}
            for row in zip(*given.values(), strict=True)
        ]
        feeds, rows = [self._spec.feed(item) for item in items], []
        for item, feed, outputs in zip(items, feeds, self._runner.run(feeds), strict=True):
            if not isinstance(outputs, dict):
                raise outputs
            rows.append(self._without_first_axis(outputs) if _gained_axis(item, feed) else outputs)
        for name in self._spec.model.output_names:
            if name in batch and name not in self._columns.values():
                raise InvalidInput(f"the output {quoted(name)} would replace a column")
            results[name] = _column([outputs[name] for outputs in rows])
        return results

    def _without_first_axis(self, outputs: Feed) -> Feed:
        return {
            name: values[0] if name in self._by_row and len(values) == 1 else values
            for name, values in outputs.items()
        }


def _cell(value: Any) -> Array | bytes:
    """Converts a cell to an array or to bytes. Ray gives nested lists as arrays of arrays."""
    if isinstance(value, bytes):
        return value
    try:
        array = np.asarray(value)
        return np.stack(list(map(_cell, array))) if array.dtype == object and array.ndim else array
    except ValueError:
        raise InvalidInput("a row has lists of unequal lengths") from None


def _gained_axis(item: Mapping[str, Array | bytes], feed: Feed) -> bool:
    """Tells whether decoding added axis 0 to a row.

    For a file, that is when the axis has size 1.
    """
    return all(
        len(feed[name]) == 1 if isinstance(value, bytes) else value.ndim < feed[name].ndim
        for name, value in item.items()
    )


def _column(rows: list[Array]) -> Array:
    if len({values.shape for values in rows}) == 1:
        return np.stack(rows)
    column = np.empty(len(rows), object)
    for at, values in enumerate(rows):
        column[at] = values
    return column
