"""``modulon hash``. Its --check is compared with GNU sha256sum, each on a list of its own."""

import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from modulon import hashes, merkle

LISTS = [
    ["good"],
    ["good", "changed"],
    ["good", "absent"],
    ["absent"],
    ["changed", "absent"],
    ["good", "folder"],
    ["good", "good/below"],
    ["good", None, None],
    [None],
]
OPTIONS = [
    *("", "--ignore-missing", "--quiet", "--status", "--strict", "--warn"),
    *("--ignore-missing --status", "--strict --quiet", "--status --quiet", "--quiet --status"),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("good").write_text("abc")
    Path("changed").write_text("abd")
    Path("folder").mkdir()
    return tmp_path


def write_list(names, digest=None):
    digest = digest or hashes.to_hex(merkle.hash_file("good"))
    lines = [f"{digest}  {name}\n" if name else "not a digest\n" for name in names]
    Path("list").write_text("# a comment\n\n" + "".join(lines))


@pytest.mark.parametrize("options", OPTIONS)
def test_status_output_and_number_of_messages_are_those_of_sha256sum(cli, options):
    program = shutil.which("sha256sum")
    if (
        not program
        or b"GNU" not in subprocess.run([program, "--version"], capture_output=True).stdout
    ):
        pytest.skip("GNU sha256sum is not installed")
    for names in LISTS:
        write_list(names, hashlib.sha256(b"abc").hexdigest())
        arguments = "--check", *options.split(), "list"
        environment = os.environ | {"LC_ALL": "C"}
        peer = subprocess.run(
            [program, *arguments], capture_output=True, text=True, env=environment
        )
        write_list(names)
        status, output, errors = cli("hash", *arguments)
        assert (status, output) == (peer.returncode, peer.stdout), names
        assert errors.count("\n") == peer.stderr.count("\n"), names


def test_a_list_that_cannot_be_read_does_not_stop_the_others(cli):
    write_list(["good"])
    assert cli("hash", "-c", "absent", "list")[:2] == (1, "good: OK\n")


def test_status_prints_no_json(cli):
    write_list(["changed"])
    assert cli("hash", "-c", "--status", "--json", "list") == (1, "", "")


@pytest.mark.parametrize("option", OPTIONS[1:6])
def test_the_options_need_check(cli, option):
    assert cli("hash", option, "good") == (
        1,
        "",
        f"modulon: {option} has a meaning only with --check\n",
    )


def test_a_name_with_control_characters_is_checked(cli):
    Path("good").rename("\x01\x02\x03")
    Path("list").write_text(cli("hash", "\x01\x02\x03")[1])
    assert cli("hash", "-c", "list")[:2] == (0, "\x01\x02\x03: OK\n")


def test_hash_prints_and_checks_as_sha256sum_does(cli, folder):
    names = ["plain", "two  spaces", "back\\slash\nline"]
    for name in names:
        (folder / name).write_bytes(b"abc")
    hasher = hashes.get("rpx")
    root = hashes.to_hex(hasher.merge([*hasher.hash_bytes(b"abc").tolist(), 0, 0, 0, 0]))
    status, listing, _ = cli("hash", "--hasher", "rpx", *names)
    assert status == 0
    assert listing == f"{root}  plain\n{root}  two  spaces\n\\{root}  back\\\\slash\\nline\n"

    (folder / "sums").write_text(listing, encoding="utf-16", newline="\r\n")
    status, output, _ = cli("hash", "--check", "sums", "--hasher", "rpx")
    assert (status, output.count(": OK\n")) == (0, 3)
    assert cli("hash", "-c", "sums")[1].count(": FAILED\n") == 3
    (folder / "plain").write_bytes(b"abd")
    (folder / "two  spaces").unlink()
    status, output, errors = cli("hash", "-c", "sums", "--hasher", "rpx", "--json")
    assert (status, [row["ok"] for row in json.loads(output)]) == (1, [False, False, True])
    assert "No such file" in errors


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_is_checked(cli, folder):
    path = folder / os.fsdecode(b"caf\xe9")
    path.write_bytes(b"")
    (folder / "sums").write_bytes(hashes.to_hex(merkle.hash_file(path)).encode() + b" *caf\xe9\n")
    assert cli("hash", "-c", "sums", "--json")[0] == 0


def test_hash_reads_a_pipe_and_goes_on_past_a_bad_file(cli, folder, monkeypatch):
    piped = io.BytesIO((folder / "good").read_bytes())
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(piped))
    status, output, errors = cli("hash", "absent", ".", "-", "good")
    assert status == 1 and "absent: No such file" in errors and "directory" in errors
    assert len(output.splitlines()) == 2 and len({line[:64] for line in output.splitlines()}) == 1
    for older in ("rp64", "rpo-0.10"):
        assert f"not {older}" in cli("hash", "--hasher", older, "good")[2]


@pytest.mark.parametrize("listing", ["", "not a line\n"])
def test_a_listing_without_roots_fails(cli, folder, listing):
    (folder / "sums").write_text(listing)
    assert cli("hash", "-c", "sums")[0] == 1
