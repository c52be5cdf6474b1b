"""A file is written whole, whatever other processes do to it meanwhile."""

import itertools
import os

import pytest

from lite.files import whole_file


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (path := tmp_path / "private").write_bytes(b"old")
    path.chmod(0o600)
    with whole_file(path) as file:
        file.write(b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


@pytest.mark.parametrize("looks", range(1, 6))
def test_the_old_file_may_be_removed_after_any_look_at_it(tmp_path, monkeypatch, looks):
    (path := tmp_path / "entry").write_bytes(b"old")
    stat, count = os.stat, itertools.count(1)

    def look(name, **options):
        found = stat(name, **options)
        if os.fspath(name) == str(path) and next(count) == looks:
            os.unlink(path)
        return found

    with monkeypatch.context() as patch:
        patch.setattr(os, "stat", look)
        with whole_file(path) as file:
            file.write(b"new")
            assert not os.path.lexists(path) or path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"
    assert list(tmp_path.iterdir()) == [path]
