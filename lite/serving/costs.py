"""Finds what a request will cost before it runs, and refuses one that is past a limit.

The sizes of a run's tensors come from lowering the graph for the request's shapes. That takes
longer than many runs do, so an estimate goes first. If no input has more than g times its usual
size, a tensor has no more than about g * g times its own, as attention's scores do. A request
that is within the limits even then needs no lowering, and any other is large enough to bear one.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lite.errors import InvalidInput, quoted
from lite.inputs.feeds import Feed
from lite.inputs.room import Room, require_within, weight
from lite.model import loaded, usual_inputs
from lite.network import Network, footprint
from lite.serving.limits import Limits
from lite.serving.questions import Extent, Question
from lite.workers.worker_spec import WorkerSpec

_REMEMBERED = 256  # sets of shapes


class Cost(NamedTuple):
    held: int  # the bytes of its inputs and outputs
    largest: int  # the bytes of the largest tensor in its run


class _Sizes(NamedTuple):
    outputs: dict[str, Extent]
    largest: int


class Costs:
    """Estimates the costs of one model's requests from those at its usual sizes.

    The usual sizes are the dumped ones, or a range's `opt`. A run at those is never refused. For an
    open size, `usual_inputs` has a stand-in.
    """

    def __init__(self, spec: WorkerSpec, network: Network, limits: Limits) -> None:
        self._network, self._limits = network, limits
        self._shapes = {i.name: tuple(n or 0 for n in i.shape) for i in usual_inputs(spec.model)}
        self._shapes |= {sizes.name: sizes.opt for sizes in spec.shape_ranges}
        self._input_bytes = sum(weight(self._shapes[i.name], i.dtype) for i in spec.inputs)
        most = max(limits.max_input_bytes, self._input_bytes)
        self.room = Room(limits.max_request_bytes, limits.max_pixels, most)
        # The sides of these pictures change none of the model's own tensors.
        inputs = loaded(spec.model).graph.inputs
        self._resized = {item.name for item in inputs if item.picture and item.picture.options.size}
        self._lowered: dict[object, _Sizes] = {}
        # A model that only runs at its dumped sizes is spared the lowering, and its imports.
        self._is_lowered = False
        self._usual = _Sizes(self._extents([info.shape for info in network.outputs]), 0)
        self._has_usual = True
        if any(None in info.shape for info in spec.inputs) and not spec.shape_ranges:
            try:
                self._lower_usual()
            except InvalidInput:  # The sizes that stand in for the open ones do not suit it.
                self._has_usual, self._is_lowered = False, True
        elif spec.batch_size or spec.shape_ranges:
            self._lower_usual()
        self.usual_bytes = self._input_bytes + _total(self._usual.outputs)

    def _extents(self, shapes: Sequence[Sequence[int | None]]) -> dict[str, Extent]:
        outputs = zip(self._network.outputs, shapes, strict=True)
        return {info.name: Extent.of(shape, info.dtype.itemsize) for info, shape in outputs}

    def _lower(self, feed: Feed) -> _Sizes:
        key = tuple((name, values.shape) for name, values in feed.items())
        if (sizes := self._lowered.get(key)) is None:
            if len(self._lowered) >= _REMEMBERED:
                self._lowered = {}
            shapes, largest = footprint(self._network, feed)
            sizes = self._lowered[key] = _Sizes(self._extents(shapes), largest)
        return sizes

    def _lower_usual(self) -> None:
        feed = {i.name: np.empty(self._shapes[i.name], i.dtype) for i in self._network.inputs}
        self._usual, self._is_lowered = self._lower(feed), True

    @property
    def most_tensor_bytes(self) -> int:
        return max(self._limits.max_tensor_bytes, self._usual.largest)

    def estimated(self, question: Question) -> Cost | None:
        """Gives the cost at once, or None if only `exact` can tell it."""
        size, growth = 0, 1.0
        for name, values in question.feed.items():
            size += weight(values.shape, values.dtype)
            shape, usual = values.shape or (1,), self._shapes[name] or (1,)
            if name in self._resized:
                shape = (shape[0], *usual[1:3], *shape[3:])
            if shape != usual:
                growth = max(growth, _growth(values.shape and shape, usual))
                if values.shape[:1] > usual[:1]:
                    rows = f"input {quoted(name)} has {{}} rows"
                    require_within(values.shape[0], self._limits.max_rows, "max_rows", rows)
        self.room.require_inputs(size)
        factor, (outputs, largest) = growth * growth, self._usual
        if (
            (growth > 1 and not self._is_lowered)
            or growth == math.inf
            or not self._has_usual
            or largest * factor > self.most_tensor_bytes
            or question.answer_bytes(outputs) * factor > self._limits.max_response_bytes
        ):
            return None
        return Cost(size + int(_total(outputs) * growth), int(largest * factor))

    def exact(self, question: Question) -> Cost:
        """Gives the cost, or refuses the request.

        It may lower the graph, so call it on a thread.
        """
        if (cost := self.estimated(question)) is None and not self._is_lowered:
            self._lower_usual()
            cost = self.estimated(question)
        if cost is not None:
            return cost
        outputs, largest = self._lower(question.feed)
        statement = "at these sizes the model would make a tensor of {} bytes"
        require_within(largest, self.most_tensor_bytes, "max_tensor_bytes", statement)
        self.answer_bytes(question, outputs)
        size = sum(values.nbytes for values in question.feed.values())
        return Cost(size + _total(outputs), largest)

    def answer_bytes(self, question: Question, outputs: Mapping[str, Extent]) -> int:
        """Returns the answer's size, or refuses it.

        This is asked again after the run, since values can decide an output's size.
        """
        size, limit = question.answer_bytes(outputs), self._limits.max_response_bytes
        require_within(size, limit, "max_response_bytes", "the answer counts as {} bytes")
        return size


def _growth(shape: Sequence[int], usual: Sequence[int]) -> float:
    """Returns how many times larger than `usual` a shape is.

    Axes that shrink count as unchanged.
    """
    if len(shape) != len(usual):
        return math.inf
    return math.prod(max(size / (own or 1), 1) for size, own in zip(shape, usual, strict=True))


def _total(outputs: Mapping[str, Extent]) -> int:
    return sum(extent.nbytes for extent in outputs.values())
