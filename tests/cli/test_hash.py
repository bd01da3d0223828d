"""``modulon hash --check`` against GNU sha256sum, each on a list of its own digests."""

import hashlib
import os
import shutil
import subprocess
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
