"""No slip in naming an output of encryption loses a file, or shows one to others."""

import io
import os
import stat
import sys
from pathlib import Path

import pytest

from modulon import aes
from modulon.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:openssl enc files")
TINK = "--key", "key"
OPENSSL = "--format", "openssl", "--password-file", "password"
COMMANDS = [
    ("encrypt", "data", *TINK),
    ("decrypt", "sealed", *TINK),
    ("encrypt", "data", *OPENSSL),
    ("decrypt", "salted", *OPENSSL),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in [("data", "secret"), ("password", "p\n"), ("other", "the only copy")]:
        Path(name).write_text(content)
    aes.Keyset.generate().save("key")
    aes.encrypt_file("data", "sealed", "key")
    aes.encrypt_file("data", "salted", aes.OpenSSL("p"))


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def mode(name):
    return stat.S_IMODE(Path(name).stat().st_mode)


@pytest.mark.parametrize("command", COMMANDS)
def test_another_file_is_replaced_only_with_force(cli, command):
    Path("link").symlink_to("other")
    before = contents()
    for name in ("other", "link"):
        status, _, errors = cli(*command, "-o", name)
        assert status == 1 and f"{name}: the file exists; --force" in errors
    assert contents() == before
    assert cli(*command, "-o", "other", "--force")[0] == 0
    assert Path("other").read_bytes() != before["other"]


def test_an_empty_file_is_replaced(cli):
    Path("empty").touch()
    assert cli("decrypt", "sealed", *TINK, "-o", "empty")[0] == 0
    assert Path("empty").read_text() == "secret"


@pytest.mark.parametrize("output", ["other", "data"])
def test_a_read_only_file_is_kept_even_from_root(cli, output):
    Path(output).chmod(0o444)
    before = contents()
    assert cli("encrypt", "data", *TINK, "-o", output)[0] == 1
    with pytest.raises(PermissionError, match="read-only"):
        aes.encrypt_file("data", output, "key")
    assert contents() == before
    status = cli("encrypt", "data", *TINK, "-o", output, "--force")[0]
    assert (status == 0) == (contents() != before) == (os.geteuid() == 0)


def test_a_file_that_appears_during_the_run_is_kept(cli, monkeypatch):
    class Input(io.BytesIO):
        def readinto(self, buffer):
            Path("late").write_text("another program's")
            return super().readinto(buffer)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Input(b"abc")))
    before = contents()
    status, _, errors = cli("encrypt", *TINK, "-o", "late")
    assert status == 1 and "--force" in errors
    assert contents() == before | {"late": b"another program's"}


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("command", COMMANDS)
def test_standard_output_is_no_file_that_is_read(cli, monkeypatch, command, piped):
    before = contents()
    for victim in (command[1], command[-1]):
        with Path(victim).open("a") as output, Path(command[1]).open() as source:
            monkeypatch.setattr(sys, "stdout", output)
            monkeypatch.setattr(sys, "stdin", source)
            arguments = command[0], "-" if piped else command[1], *command[2:], "--force"
            for name in ("-", f"/dev/fd/{output.fileno()}"):
                status, _, errors = cli(*arguments, "-o", name)
                assert status == 1 and "output" in errors and errors.count("\n") == 1
            monkeypatch.setattr(sys, "stdout", sys.__stdout__)
    assert contents() == before


@pytest.mark.parametrize(
    "arguments",
    [
        ("encrypt", "data", "--key", "-", "-o", "key"),
        ("encrypt", "data", "--format", "openssl", "--password-file", "-", "-o", "password"),
        ("decrypt", *OPENSSL, "-o", "salted"),
    ],
)
def test_standard_input_is_known_by_its_file(cli, monkeypatch, arguments):
    before = contents()
    with Path(arguments[-1]).open() as source:
        monkeypatch.setattr(sys, "stdin", source)
        assert cli(*arguments, "--force")[0] == 1
    assert contents() == before


def test_the_library_refuses_an_open_file_that_is_read():
    before = contents()
    for function, source in [(aes.encrypt_file, "data"), (aes.decrypt_file, "sealed")]:
        for victim in (source, "key"):
            with Path(victim).open("ab") as target, Path(source).open("rb") as opened:
                for given in (source, opened):
                    with pytest.raises(InputError, match="the output is"):
                        function(given, target, "key")
    assert contents() == before


def test_a_keyset_keeps_the_files_that_hold_it():
    keyset = aes.Keyset.load("key")
    keyset.save("copy")
    before = contents()
    for name in ("key", "copy"):
        with pytest.raises(InputError, match="the file of the key"):
            aes.encrypt_array(b"abc", name, keyset)
    assert contents() == before


def test_the_library_replaces_its_target_unless_told_not_to():
    calls = [(aes.encrypt_file, "data"), (aes.encrypt_array, b"abc"), (aes.decrypt_file, "sealed")]
    for function, source in calls:
        before = contents()
        with pytest.raises(FileExistsError):
            function(source, "other", "key", overwrite=False)
        assert contents() == before
        function(source, "other", "key")
    assert Path("other").read_text() == "secret"


def test_plaintext_and_keys_are_private(cli, monkeypatch):
    earlier = os.umask(0o022)
    try:
        for number, command in enumerate(COMMANDS):
            assert cli(*command, "-o", number)[0] == 0
            assert mode(str(number)) == (0o600 if command[0] == "decrypt" else 0o644)
        with Path("redirected").open("w") as output, monkeypatch.context() as patch:
            patch.setattr(sys, "stdout", output)
            assert cli("keygen", "-o", "-")[0] == 0
        assert mode("redirected") == 0o600
    finally:
        os.umask(earlier)
