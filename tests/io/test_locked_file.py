import errno
from contextlib import closing

import pytest

from modulon.io import atomic
from modulon.io.locked_file import LockedFile


@pytest.mark.parametrize(("step", "kept"), [("append", b"old\n"), ("sync_folder", b"new\n")])
def test_after_a_failed_replacement_it_holds_the_file_that_has_the_name(
    tmp_path, monkeypatch, step, kept
):
    def fail(*arguments):
        raise OSError(errno.EIO, "the disk failed")

    path = tmp_path / "results"
    with closing(LockedFile(path)) as locked:
        locked.append(b"old\n")
        with monkeypatch.context() as patch:
            patch.setattr(atomic, step, fail)
            with pytest.raises(OSError, match="the disk failed"):
                locked.replace([b"new\n"])
        locked.append(b"more\n")
    assert path.read_bytes() == kept + b"more\n"
