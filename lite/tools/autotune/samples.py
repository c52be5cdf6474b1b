"""Prepares the samples on which int8 is calibrated and checked."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from lite.errors import InvalidInput, listed
from lite.ir.dtypes import Array
from lite.model import Model, loaded
from lite.network import Feed, Network
from lite.network.feeds import input_arrays
from lite.tensor import as_array

Samples = list[list[Array]]

_MOST = 360


def named(network: Network, arrays: Sequence[Array]) -> Feed:
    return {info.name: array for info, array in zip(network.inputs, arrays, strict=True)}


def split(network: Network, samples: Feed | Iterable[Feed], rest: Feed) -> tuple[Samples, Samples]:
    """Returns the samples to calibrate on, and every third one, which is left out to check on."""

    def checked(feed: Feed) -> list[Array]:
        whole = {**rest, **feed} if isinstance(feed, Mapping) else feed
        return input_arrays(loaded(network.model).graph, network.inputs, whole)

    if isinstance(samples, Mapping):
        samples = _unstacked(network.model, samples)
    elif isinstance(samples, str | bytes) or not isinstance(samples, Iterable):
        raise InvalidInput(f"samples are feeds or stacked arrays, not a {type(samples).__name__}")
    if isinstance(samples, Sequence):
        count = min(len(samples), _MOST)
        arrays = [checked(samples[n * len(samples) // count]) for n in range(count)]
    else:  # it may be endless, and may fill the same arrays anew for each sample
        arrays = [[a.copy() for a in checked(feed)] for feed in itertools.islice(samples, _MOST)]
    if len(arrays) < 2:
        raise InvalidInput(f"int8 needs at least 2 samples, and has {len(arrays)}")
    return [sample for n, sample in enumerate(arrays) if n % 3 != 1], arrays[1::3]


def _unstacked(model: Model, stacked: Feed) -> list[Feed]:
    """Splits stacked arrays into feeds. Names of no input, such as those of labels, are ignored."""
    columns = {}
    for item in (item for item in loaded(model).graph.inputs if item.name in stacked):
        array = as_array(stacked[item.name])
        if array.ndim == len(item.shape):  # they lie along the input's own first axis
            size = own if (own := item.shape[0]) and 2 * own <= len(array) else 1
            starts = range(0, len(array) - size + 1, size)
            columns[item.name] = [array[start : start + size] for start in starts]
        else:
            columns[item.name] = list(array)
    if not columns:
        raise InvalidInput(f"the samples hold no input; there are {listed(list(stacked))}")
    if len(counts := {len(column) for column in columns.values()}) > 1:
        raise InvalidInput(f"the inputs have {' and '.join(map(str, sorted(counts)))} samples")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
