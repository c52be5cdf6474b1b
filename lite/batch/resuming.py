"""Finds what earlier runs of a job have done, and removes the rows of inputs that have changed.

A stale row goes before its input runs again, so no kill can leave a key with two rows.
"""

import functools
import os

from lite.batch.fingerprints import Ledger, stamp_of
from lite.batch.folder import Folder
from lite.batch.reading import Key, Reader
from lite.batch.worklist import Worklist

Failures = list[tuple[Key, str]]  # the keys of inputs, each with a reason


def resume(
    worklist: Worklist, folder: Folder, ledger: Ledger, reader: Reader
) -> tuple[int, Failures]:
    """Takes each input off the worklist that has a result and has not changed since.

    Returns their number, and the inputs that have a result and cannot be read now. Those keep their
    rows, which may or may not be current.
    """
    skipped, has_stale_rows, unreadable = 0, False, Failures()

    @functools.lru_cache(1)  # the rows of a Parquet file follow each other
    def present_stamp(path: str) -> bytes | None:
        return stamp_of(os.path.join(reader.root, path))

    for keys in folder.finished_keys():
        for key, path in worklist.paths(keys):
            known = ledger.get(key)
            if known and known.stamp and known.stamp == present_stamp(path):
                skipped += worklist.strike([key])
            else:
                worklist.doubt(key)
    for chunk in reader.chunks(worklist.pieces(1024, doubted=True)):
        for key, item, present in chunk:
            known = ledger.get(key)
            if present is None:
                worklist.strike([key])
                unreadable.append((key, str(item)))
            elif known is None or known.digest == present.digest:
                ledger.put([(key, present)])
                skipped += worklist.strike([key])
            else:
                has_stale_rows = True
    ledger.commit()
    if has_stale_rows:
        folder.remove_rows(lambda keys: {key for key, _ in worklist.paths(keys)})
    return skipped, unreadable
