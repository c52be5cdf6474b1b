"""Runs a batch job: lists the inputs, runs those with no result yet, and stores the results."""

import collections
import contextlib
import dataclasses
import os
import sqlite3
import time
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from lite.arguments import as_path, require_function, require_type
from lite.batch.classes import classes_for
from lite.batch.fingerprints import Ledger
from lite.batch.folder import Folder
from lite.batch.listing import InputFiles
from lite.batch.parts import PartWriter, column_names
from lite.batch.reading import Chunk, Key, Reader, Results, chunk_size, decoded, results_of
from lite.batch.resuming import resume
from lite.batch.worklist import Worklist
from lite.errors import Error, InvalidInput
from lite.execution.ort.cpus import usable_cpus
from lite.inputs.labels import Labels
from lite.inputs.preprocessing import Preprocessing
from lite.model import Model, Source
from lite.workers.batching import Outcome, Runner
from lite.workers.cluster import require_ray
from lite.workers.worker_spec import WorkerSpec, require_count

_CHUNK_SECONDS = 0.25  # a longer chunk would hold up progress, saving and Ctrl-C


@dataclasses.dataclass(frozen=True)
class Summary:
    """Counts a job's inputs.

    At the end, each of the `total` is `done` by this run, `skipped` because it was done before, or
    `failed`.
    """

    total: int
    done: int
    skipped: int
    failed: int
    ignored: int  # files that are no arrays, pictures or Parquet
    seconds: float


def run(
    model: Model | Source,
    inputs: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    ray: str | None = None,
    workers: int | None = None,
    batch_size: int | None = None,
    key: str | None = None,
    pictures: Preprocessing | None = None,
    labels: Labels | None = None,
    top: int | None = None,
    on_progress: Callable[[Summary], object] | None = None,
    on_failure: Callable[[Key, str], object] | None = None,
    **options: Any,
) -> Summary:
    """Runs `model` over a folder, glob or Parquet file, and writes Parquet into `output`.

    The same call resumes, and runs again each input that has changed.
    `ray` is "local" or a cluster's address. `options` go to `Network`.
    An input that fails does not stop the others: `on_failure` gets its key and the reason.
    With `labels`, or a packed model's, each row also names its `top` classes, by default 5.
    """
    start = time.monotonic()
    inputs, output = as_path("inputs", inputs), as_path("output", output)
    require_type("key", key, str | None, "a column's name")
    require_function("on_progress", on_progress, optional=True)
    require_function("on_failure", on_failure, optional=True)
    require_count("workers", workers)
    if ray is not None:
        require_ray(ray)
    elif workers is not None:
        raise InvalidInput("`workers` counts the networks on Ray, and needs `ray`")
    spec, source = WorkerSpec(model, batch_size, pictures, options), InputFiles.named(inputs)
    folder, classes = Folder(output), classes_for(spec.model, labels, top)
    with contextlib.ExitStack() as stack:
        stack.enter_context(_listing_errors())
        worklist = stack.enter_context(contextlib.closing(Worklist()))
        worklist.fill(source, spec.inputs, key, but=output)
        job = {**spec.identity(), "inputs": _seen_from(folder, source)}
        job |= {"key": key, "key_type": worklist.key_type, **classes.identity()}
        columns = column_names(spec.model.output_names)
        stack.enter_context(folder.claimed(job, columns, worklist.fingerprints))
        ledger = stack.enter_context(contextlib.closing(Ledger(folder.ledger)))
        ledger.prepare()
        skipped, unreadable = resume(
            worklist, folder, ledger, Reader(source.root, spec.inputs, key)
        )
        summary = Summary(worklist.total + len(worklist.broken), 0, skipped, 0, worklist.ignored, 0)

        def count(done: int, failures: list[tuple[Key, str]]) -> None:
            nonlocal summary
            for failure in failures:
                folder.note_failure(*failure)
                if on_failure is not None:
                    on_failure(*failure)
            done, failed = summary.done + done, summary.failed + len(failures)
            seconds = time.monotonic() - start
            summary = dataclasses.replace(summary, done=done, failed=failed, seconds=seconds)
            if on_progress is not None:
                on_progress(summary)

        count(0, [*worklist.broken.items(), *unreadable])
        if worklist.left:
            runner = spec.open() if ray is None else None
            outputs = (runner.network if runner else spec.model).outputs
            size = chunk_size(spec.inputs, outputs)
            reader = Reader(source.root, spec.inputs, key, batch_size or 1, size)
            if runner is not None:
                stack.enter_context(runner.network)
                stream = _in_process(worklist, reader, spec, runner)
            else:
                from lite.batch.on_ray import on_ray

                stream = on_ray(worklist, reader, spec, str(ray), workers, folder.scratch())
            stack.callback(stream.close)
            writer = PartWriter(
                folder.next_part, outputs, worklist.key_type, classes, ledger.commit
            )
            stack.callback(writer.close)
            for results in stream:
                rows = [(name, found) for name, found, _ in results if isinstance(found, dict)]
                ledger.put((name, fingerprint) for name, _, fingerprint in results if fingerprint)
                writer.add(rows)
                count(len(rows), [(k, str(e)) for k, e, _ in results if isinstance(e, Error)])
    return dataclasses.replace(summary, seconds=time.monotonic() - start)


def _in_process(
    worklist: Worklist, reader: Reader, spec: WorkerSpec, runner: Runner
) -> Generator[Results, None, None]:
    """Yields the results of the worklist's chunks, computed in this process.

    One thread computes, others decode meanwhile, and the caller's thread reads and writes.
    """
    rate = 0.0  # inputs a second

    def compute(chunk: Chunk, decoding: Future[list[Outcome]]) -> Results:
        nonlocal rate
        feeds, start = decoding.result(), time.perf_counter()
        outcomes = runner.run(feeds)
        rate = len(feeds) / max(time.perf_counter() - start, 1e-6)
        return results_of(chunk, outcomes)

    ahead = min(usable_cpus(), 8)
    decoders, computer = ThreadPoolExecutor(ahead, "lite"), ThreadPoolExecutor(1, "lite")
    waiting = collections.deque[Future[Results]]()
    try:
        for chunk in reader.chunks(worklist.pieces(1024), lambda: rate * _CHUNK_SECONDS):
            feeds = decoders.submit(decoded, chunk, spec)
            waiting.append(computer.submit(compute, chunk, feeds))
            if len(waiting) > ahead:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for pool in (computer, decoders):
            pool.shutdown(cancel_futures=True)


def _seen_from(folder: Folder, inputs: InputFiles) -> str:
    """Returns the inputs' path from the output folder, which stays the same if both are moved."""
    try:
        root = os.path.relpath(inputs.root, os.path.realpath(folder.path))
    except ValueError:  # on another drive
        root = inputs.root
    return "/".join([*root.split(os.sep), *inputs.pattern])


@contextlib.contextmanager
def _listing_errors() -> Generator[None, None, None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise Error(f"cannot keep the list of inputs in the temporary folder: {error}") from None
