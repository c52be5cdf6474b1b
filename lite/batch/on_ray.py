"""Runs a job's chunks on Ray Data.

Tasks on the driver's node read the files, workers decode and compute, and the driver stores the
results. So workers need no file, and one process decides what is done.
"""

import contextlib
import functools
import inspect
import json
import logging
import math
import pickle
import warnings
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import ray
import ray.data
from ray.data.block import BlockMetadata
from ray.data.exceptions import ExecutionTimeoutError

from lite.batch.reading import Chunk, Piece, Reader, Results, decoded, results_of
from lite.batch.worklist import Worklist
from lite.errors import DeviceUnavailable, Error, RunFailed, quoted
from lite.workers.batching import Runner
from lite.workers.cluster import last_line, ray_cluster
from lite.workers.worker_spec import WorkerSpec

_CHUNKS_IN_A_PIECE = 16
_STORE_BYTES = 2**26  # of Ray's object store, for each worker


def on_ray(
    worklist: Worklist,
    reader: Reader,
    spec: WorkerSpec,
    address: str,
    workers: int | None,
    scratch: Path,
) -> Generator[Results, None, None]:
    """Yields the results of the worklist's chunks, computed on Ray in rounds.

    A worker that dies loses its chunks, and another round takes what is left. Ray would restart the
    worker and repeat them, for ever if they are what kills it. So a worker refuses to restart.
    Where no node is left for one, Ray Data's timeout without progress ends the round.
    """
    needs = spec.for_worker()
    with ray_cluster(address), _quiet(), contextlib.ExitStack() as stack:
        stack.callback(scratch.unlink, missing_ok=True)
        shared, is_last_try = ray.put(spec), False
        while before := worklist.left:
            least, most = _pool(needs, workers)
            size = min(reader.chunk_size, math.ceil(worklist.left / (4 * most)))
            size = math.ceil(size / reader.batch_size) * reader.batch_size
            pool = [min(count, math.ceil(worklist.left / size)) for count in (least, most)]
            chunks = _chunks(worklist, reader._replace(chunk_size=size), scratch, pool[1])
            chunks.context.max_errored_blocks = 0 if is_last_try else 4 * pool[1]
            cause = "they stopped"
            try:
                for results in _computed(chunks, shared, pool, needs):
                    yield [result for result in results if worklist.strike(result[:1])]
            except (ray.exceptions.RayError, ExecutionTimeoutError) as error:
                cause = last_line(error)
            if is_last_try and worklist.left == before:
                first = next(worklist.pieces(1)).entries[0][0]
                raise RunFailed(
                    f"Ray's workers gave no result for {worklist.left:,} inputs, "
                    f"from {quoted(first)} on: {cause}"
                )
            is_last_try = worklist.left == before


def _pool(needs: tuple[int, int], workers: int | None) -> tuple[int, int]:
    """Returns how many workers start, and how many there may be if the cluster grows."""
    cpus, gpus = needs
    known = ray.nodes()  # type: ignore[no-untyped-call, unused-ignore]
    nodes = [node["Resources"] for node in known if node["Alive"]]
    room = sum(
        int(min(node.get("CPU", 0) // cpus, node.get("GPU", 0) if gpus else math.inf))
        for node in nodes
    )
    if not room:
        raise DeviceUnavailable(
            f"no node of the Ray cluster has {'a GPU and ' * gpus}CPUs for a worker's "
            f"{cpus} thread{'s' * (cpus > 1)}"
        )
    return min(workers or room, room), workers or room


def _chunks(worklist: Worklist, reader: Reader, scratch: Path, workers: int) -> Any:
    """Returns the inputs that are left, as a dataset with one chunk in each block."""
    offsets = []
    with open(scratch, "wb") as file:
        for piece in worklist.pieces(reader.chunk_size * _CHUNKS_IN_A_PIECE):
            offsets.append(file.tell())
            file.write(json.dumps(piece).encode() + b"\n")
    dataset = ray.data.read_datasource(
        _Source(reader, scratch, offsets),
        override_num_blocks=len(offsets),
        compute=ray.data.TaskPoolStrategy(size=min(1 + workers // 4, 8)),
        num_cpus=0,
        label_selector={"ray.io/node-id": ray.get_runtime_context().get_node_id()},
    )
    context = dataset.context
    context.target_max_block_size = 1  # each chunk travels as soon as it is there
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
        object_store_memory=_STORE_BYTES * (workers + 2)
    )
    return dataset


def _no_restarts() -> dict[str, int]:
    """Returns the option that turns restarts off, if Ray takes it. It only spares a log line."""
    taken = inspect.signature(ray.data.Dataset.map_batches).parameters
    return {"max_restarts": 0} if "ray_remote_args" in taken else {}


def _computed(
    chunks: Any, spec: Any, pool: Sequence[int], needs: tuple[int, int]
) -> Iterator[Results]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
        dataset = chunks.map_batches(
            _Worker,
            fn_constructor_args=[[spec]],
            batch_size=1,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(min_size=pool[0], max_size=pool[1]),
            num_cpus=needs[0],
            num_gpus=needs[1],
            **_no_restarts(),
        )
    for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        for results in _unpacked(block):
            if isinstance(results, Error):
                raise results
            yield results


class _Source(ray.data.Datasource):  # type: ignore[misc, unused-ignore]
    """Gives Ray a read task for each piece. The pieces are lines of a file, to save memory."""

    def __init__(self, reader: Reader, path: Path, offsets: list[int]) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self._read, self._offsets = functools.partial(_read, reader, path), offsets

    def estimate_inmemory_data_size(self) -> None:
        return None

    def get_read_tasks(self, *_: Any, **__: Any) -> list[Any]:
        unknown = BlockMetadata(num_rows=None, size_bytes=None, input_files=None, exec_stats=None)
        reads = (functools.partial(self._read, offset) for offset in self._offsets)
        return [ray.data.ReadTask(read, unknown) for read in reads]


def _read(reader: Reader, path: Path, offset: int) -> Iterator[Any]:
    with open(path, "rb") as file:
        file.seek(offset)
        piece = Piece(*json.loads(file.readline()))
    return map(_packed, reader.chunks([piece]))


class _Worker:
    """Computes chunks on Ray.

    An error that ends the job goes back as a value, so that it keeps its type and message.
    """

    def __init__(self, spec: list[Any]) -> None:
        if ray.get_runtime_context().was_current_actor_reconstructed:
            raise RunFailed("a worker died")  # Ray gives up an actor whose constructor fails
        self._shared = spec[0]
        self._open: tuple[WorkerSpec, Runner] | None = None

    def __call__(self, block: Any) -> Iterator[Any]:
        for chunk in _unpacked(block):
            try:
                yield _packed(self._results(chunk))
            except Error as error:
                yield _packed(error)

    def _results(self, chunk: Chunk) -> Results:
        if self._open is None:
            try:
                spec: WorkerSpec = ray.get(self._shared)
            except ray.exceptions.RayError as error:
                raise RunFailed(f"a worker cannot take the model: {last_line(error)}") from None
            self._open = spec, spec.open()
        return results_of(chunk, self._open[1].run(decoded(chunk, self._open[0])))


def _packed(value: object) -> Any:
    """Pickles a value into a block of one row, since inputs and errors have no common schema."""
    return pa.table({"pickle": pa.array([pickle.dumps(value, 5)], pa.large_binary())})


def _unpacked(block: Any) -> Iterator[Any]:
    return (pickle.loads(cell.as_buffer()) for cell in block.column("pickle"))


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Keeps Ray Data's log off the terminal while the block lasts. Its log files go on."""
    handlers = [h for h in logging.getLogger("ray.data").handlers if h.name == "console"]
    levels = [handler.level for handler in handlers]
    for handler in handlers:
        handler.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for handler, level in zip(handlers, levels, strict=True):
            handler.setLevel(level)
