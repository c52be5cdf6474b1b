"""Runs many inputs, joined along axis 0 where the caller allows it and the model bears it out."""

from collections.abc import Sequence

import numpy as np

from lite.errors import InvalidInput, OutOfMemory, RunFailed, ShapeError, UnsupportedModel, quoted
from lite.inputs.feeds import Feed
from lite.ir.dtypes import Array
from lite.model import Model, loaded, output_infos
from lite.network import Network

Outcome = Feed | InvalidInput | RunFailed

_ODD_SIZE = 7  # unlikely to be the size of another axis


class MixesRows(UnsupportedModel):
    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason}. Run it without a batch size")


def require_batch_axis(model: Model) -> None:
    """Refuses a model whose shapes show that axis 0 is no batch."""
    from lite.backend.compiler import Compiler

    if not model.inputs:
        raise MixesRows("the model has no inputs to join")
    needed = [item for item in loaded(model).graph.inputs if item.default is None]
    shapes = {
        item.name: (_ODD_SIZE, *item.shape[1:]) for item in needed or loaded(model).graph.inputs
    }
    graph = loaded(model.with_io(shapes)).graph
    try:
        built = Compiler(graph).compile().built
    except (UnsupportedModel, ShapeError):
        _ = model.outputs  # if it fails at its own shapes too, that is the error to show
        raise MixesRows("the model takes no other size on axis 0") from None
    for info in output_infos(graph, built):
        if info.shape[:1] != (_ODD_SIZE,):
            raise MixesRows(f"axis 0 is no batch: {_ODD_SIZE} rows give the output {info}")


class Runner:
    """For one thread at a time."""

    def __init__(self, network: Network, batch_size: int | None) -> None:
        self.network, self.batch_size = network, batch_size
        self._too_large = float("inf")  # the fewest bytes of input that have run out of memory
        self._batches, self._checked = 0, False

    def run(self, feeds: Sequence[Outcome]) -> list[Outcome]:
        """The outputs of each feed, or why it has none. An error among `feeds` stays in place."""
        outcomes, groups = list(feeds), dict[object, list[tuple[int, Feed]]]()
        for at, feed in enumerate(feeds):
            if isinstance(feed, dict):
                form = tuple((name, values.shape[1:]) for name, values in feed.items())
                groups.setdefault(form if _rows(feed) else at, []).append((at, feed))
        size = self.batch_size or 1
        for group in groups.values():
            for start in range(0, len(group), size):
                places, batch = zip(*group[start : start + size], strict=True)
                for at, outcome in zip(places, self._joined(batch), strict=True):
                    outcomes[at] = outcome
        return outcomes

    def _joined(self, feeds: Sequence[Feed]) -> list[Outcome]:
        try:
            if len(feeds) == 1:
                return [self._fitted(feeds[0])]
            outputs = self._fitted(_join(feeds))
        except (InvalidInput, RunFailed, MemoryError) as error:
            if len(feeds) == 1:
                return [stated(error)]
        else:
            ends = np.cumsum([0, *map(_rows, feeds)]).tolist()
            return [_part(outputs, ends[at], ends[at + 1]) for at in range(len(feeds))]
        return self._joined(feeds[: len(feeds) // 2]) + self._joined(feeds[len(feeds) // 2 :])

    def _fitted(self, feed: Feed) -> Feed:
        """Runs it whole if that fits in memory, and else in halves."""
        rows = _rows(feed) if self.batch_size else 0
        if rows < 2:
            return self.network.run(feed)
        if (size := sum(values.nbytes for values in feed.values())) < self._too_large:
            try:
                outputs = self.network.run(feed)
            except (OutOfMemory, MemoryError):
                self._too_large = size
            else:
                self._check(feed, outputs, rows)
                return outputs
        halves = _part(feed, 0, rows // 2), _part(feed, rows // 2, rows)
        return _join([self._fitted(half) for half in halves])

    def _check(self, feed: Feed, outputs: Feed, rows: int) -> None:
        """Shapes do not show a softmax or a mean over axis 0, so rows are also run alone: those
        of the first batches, and then of ever fewer."""
        for name, values in outputs.items():
            if values.shape[:1] != (rows,):
                raise MixesRows(f"axis 0 of the output {quoted(name)} is no batch")
        if self._batches & (self._batches - 1):
            self._batches += 1
            return
        alike = all((values == values[:1]).all() for values in feed.values())  # and so prove little
        for row in () if alike and self._checked else (0, rows - 1):
            self._check_row(_part(feed, row, row + 1), _part(outputs, row, row + 1), row, rows)
        self._batches, self._checked = self._batches + (not alike), True

    def _check_row(self, feed: Feed, joined: Feed, row: int, rows: int) -> None:
        alone = self.network.run(feed)
        if odd := _differing(alone, joined, 1e-5, 0):
            # Another size may take kernels that round otherwise. The same size may not.
            among_copies = _part(self.network.run(_join([feed] * rows)), row, row + 1)
            odd = _differing(among_copies, joined, 1e-5, 0) or _differing(alone, joined, 0.03, 0.02)
        if odd:
            raise MixesRows(
                f"a row of the output {quoted(odd[0])} is not the same in a batch as alone: "
                "the model mixes the rows of axis 0, or is random"
            )


def stated(error: InvalidInput | RunFailed | MemoryError) -> InvalidInput | RunFailed:
    """Without the traceback, whose frames would keep a batch's arrays alive."""
    if isinstance(error, MemoryError):
        return OutOfMemory("it needs more memory than there is")
    return type(error)(str(error))


def _rows(feed: Feed) -> int:
    """The size of axis 0, or 0 if the arrays disagree or one is empty."""
    sizes = {len(values) if values.size else 0 for values in feed.values()}
    return sizes.pop() if len(sizes) == 1 else 0


def _join(feeds: Sequence[Feed]) -> Feed:
    try:
        return {name: np.concatenate([feed[name] for feed in feeds]) for name in feeds[0]}
    except ValueError:
        raise MixesRows("the other axes of an output change with the batch") from None


def _part(feed: Feed, start: int, stop: int) -> Feed:
    return {name: values[start:stop] for name, values in feed.items()}


def _differing(wanted: Feed, got: Feed, tolerance: float, share: float) -> list[str]:
    """The outputs of which more than `share` is off by more than `tolerance` of their largest."""

    def differs(a: Array, b: Array) -> bool:
        if a.shape != b.shape:
            return True
        a, b = a.astype(np.float64), b.astype(np.float64)
        room = tolerance * np.abs(a[np.isfinite(a)]).max(initial=0)
        return bool((~np.isclose(a, b, 0, room, equal_nan=True)).sum() > share * a.size)

    return [name for name in wanted if differs(wanted[name], got[name])]
