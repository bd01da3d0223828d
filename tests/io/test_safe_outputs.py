"""Outputs reach the disk with their names, and take no name from a file that must be kept."""

import errno
import os
import stat
import sys
from contextlib import closing

import pytest

from modulon.io import files
from modulon.io.locked_file import LockedFile


@pytest.fixture
def flushed(tmp_path, monkeypatch):
    """What the folder held each time that it was flushed."""
    listings, fsync = [], os.fsync

    def record(descriptor):
        if os.path.samestat(os.fstat(descriptor), tmp_path.stat()):
            listings.append({p.name: p.read_bytes() for p in tmp_path.iterdir() if p.is_file()})
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record)
    return listings


def write(path, content, **options):
    with files.writing(path, **options) as file:
        file.write(content)


def test_the_folder_is_flushed_once_the_output_has_its_name(tmp_path, flushed):
    link = tmp_path / "elsewhere" / "link"
    link.parent.mkdir()
    link.symlink_to(tmp_path / "out")
    write(tmp_path / "out", b"first")
    write(link, b"second")
    (tmp_path / "out").unlink()
    write(link, b"third", overwrite=False)
    assert flushed == [{"out": b"first"}, {"out": b"second"}, {"out": b"third"}]


def test_the_folder_of_a_locked_file_is_flushed(tmp_path, flushed):
    with closing(LockedFile(tmp_path / "out")) as file:
        file.replace([b"ranked"])
    assert flushed == [{"out": b""}, {"out": b"ranked"}]


def test_a_failed_flush_is_an_error_unless_folders_cannot_be_flushed(tmp_path, monkeypatch):
    def fsync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(number, os.strerror(number))

    monkeypatch.setattr(os, "fsync", fsync)
    number = errno.EINVAL
    write(tmp_path / "out", b"abc")
    number = errno.EIO
    with pytest.raises(OSError, match=r"Input/output error.*out"):
        write(tmp_path / "out", b"abc")


@pytest.mark.parametrize("hard_links", [True, False])
@pytest.mark.parametrize("starts_empty", [True, False])
def test_of_two_writers_the_first_to_finish_wins(tmp_path, monkeypatch, hard_links, starts_empty):
    def refuse(*_, **__):
        raise PermissionError(errno.EPERM, "no hard links")

    path = tmp_path / "out"
    if not hard_links:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
        monkeypatch.setattr(os, "link", refuse)
    if starts_empty:
        path.touch()
    with pytest.raises(FileExistsError) as error, files.writing(path, overwrite=False) as slower:
        slower.write(b"slower")
        write(path, b"faster", overwrite=False)
    assert error.value.filename == str(path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"faster"]


def test_a_descriptor_is_added_to_and_not_replaced(tmp_path):
    path = tmp_path / "log"
    path.write_text("earlier ")
    with path.open("ab") as file:
        write(f"/dev/fd/{file.fileno()}", b"later")
    assert path.read_text() == "earlier later"


def test_a_replaced_file_gives_its_rights_to_no_other_group(tmp_path, monkeypatch):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    path = tmp_path / "out"
    path.touch(0o640)
    os.chown(path, 1234, 5678)
    write(path, b"abc")
    assert (path.stat().st_uid, path.stat().st_gid, path.stat().st_mode) == (1234, 5678, 0o100640)
    monkeypatch.setattr(os, "fchown", lambda *_: None)  # as for a user outside the group
    write(path, b"abc")
    assert path.stat().st_mode == 0o100600


def test_a_loop_of_links_is_the_systems_error(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError, match="symbolic links"):
        write(tmp_path / "loop", b"abc")


def test_a_proof_is_not_added_to_its_trace(cli, tmp_path, monkeypatch):
    trace = tmp_path / "trace.csv"
    trace.write_text("1,2\n3,4\n")
    with trace.open("a") as output, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", output)
        status, _, errors = cli("prove", trace, "--index", "0")
    assert status == 1 and "standard output is the input" in errors
    assert trace.read_text() == "1,2\n3,4\n"


@pytest.mark.parametrize(
    "command",
    [
        ("commit",),
        ("prove", "--index", 1, "-o", os.devnull),
        ("verify", "--root", "0" * 64, "--index", 1, "--depth", 4),
        ("delta",),
        ("search",),
    ],
    ids=lambda command: command[0],
)
def test_no_command_prints_into_its_input(cli, tmp_path, monkeypatch, command):
    search = 'field = "zeta3"\nstart = [[1, 1]]\ntrajectory = [[1, 1]]\ndepth = 10\n'
    content, path = search if command[0] == "search" else "a,b\n1,2\n3,4\n", tmp_path / "input"
    path.write_text(content)
    with path.open("a") as output, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", output)
        status, _, errors = cli(*command, path)
    assert status == 1 and "standard output is the input" in errors
    assert path.read_text() == content
