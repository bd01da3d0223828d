import os
import stat

import pytest

from modulon.io import files, tables


@pytest.fixture(params=["unnamed", "named"])
def target(request, tmp_path, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    path = tmp_path / "result"
    path.write_text("earlier")
    path.chmod(0o640)
    return path


def test_a_failure_keeps_the_earlier_file_and_leaves_no_other(target):
    with pytest.raises(KeyError), files.writing_text(target) as file:
        file.write("half")
        raise KeyError
    assert [path.read_text() for path in target.parent.iterdir()] == ["earlier"]


@pytest.mark.parametrize(("private", "mode"), [(False, 0o640), (True, 0o600)])
def test_success_replaces_the_file_behind_a_link(target, private, mode):
    link = target.with_name("link")
    link.symlink_to(target)
    with files.writing(link, private=private) as file:
        file.write(b"later")
        assert target.read_text() == "earlier"
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("later", mode)
    assert link.is_symlink() and len(list(target.parent.iterdir())) == 2


def test_the_name_of_a_folder_does_not_become_a_file(tmp_path):
    with pytest.raises(IsADirectoryError), files.writing(f"{tmp_path}/absent/"):
        pytest.fail("the file must not open")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["delta", "search", "report"])
def test_commands_refuse_a_folder_as_their_output(cli, tmp_path, command):
    status, _, errors = cli(command, "input", "-o", f"{tmp_path}/absent/")
    assert status == 2 and "name a file" in errors


def test_a_missing_folder_is_reported_by_the_name_given(tmp_path):
    path = tmp_path / "absent" / "result"
    with pytest.raises(FileNotFoundError) as error, files.writing(path):
        pytest.fail("the file must not open")
    assert error.value.filename == str(path)


@pytest.mark.parametrize(
    ("content", "lines"),
    [
        ("a,é\n1,2\n".encode(), [1, 2]),
        ("a;é\r\n\r\n;\r\n1;2".encode("utf-8-sig"), [1, 4]),
        ("a\té\r1\t2\r".encode("utf-16"), [1, 2]),
        ("a\té\n1\t2\n".encode("utf-16-le"), [1, 2]),
        ('# note, this\n"a" | é \n1| "2"\n'.encode("cp1252"), [2, 3]),
        ("sep=;\na;é\n1;2\n\x1a".encode(), [2, 3]),
    ],
)
def test_tables_read_alike_however_they_were_saved(tmp_path, content, lines):
    path = tmp_path / "table.csv"
    path.write_bytes(content)
    assert list(tables.read_rows(path)) == [(lines[0], ["a", "é"]), (lines[1], ["1", "2"])]


@pytest.mark.parametrize(
    ("content", "message"), [(b"PK\x03\x04...", "save it as CSV"), (b"abcd\n\0", "not a text")]
)
def test_a_binary_file_is_no_table(tmp_path, content, message):
    path = tmp_path / "table.csv"
    path.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        list(tables.read_rows(path))
