"""PBKDF2 gives hashlib's bytes, and can be stopped."""

import hashlib
import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from modulon.aes.formats import pbkdf2

ENDLESS = 2**31 - 1
LIBRARY = f"""
import io, sys
from modulon import aes
try:
    aes.encrypt_file("-", io.BytesIO(), aes.OpenSSL("p", iterations={ENDLESS}))
except KeyboardInterrupt:
    print("stopped", flush=True)
    sys.stdin.read()
"""
COMMAND = f"-m modulon encrypt --format openssl --password-env PATH --iter {ENDLESS} -o out"


@pytest.mark.parametrize("password", [b"", b"two\nlines\0\xff", bytes(100_000)], ids=len)
def test_a_child_gives_hashlibs_bytes(password):
    expected = hashlib.pbkdf2_hmac("sha512_256", password, b"\n", 9, 48)
    assert pbkdf2._derive_in_child("sha512_256", password, b"\n", 9, 48) == expected


@pytest.mark.parametrize("executable", [sys.executable, "", "/absent"], ids=["own", "none", "gone"])
def test_a_long_derivation_needs_no_interpreter(executable, monkeypatch):
    monkeypatch.setattr(sys, "executable", executable)
    arguments = "sha256", b"p", b"", 50_001, 32
    assert pbkdf2.derive(*arguments) == hashlib.pbkdf2_hmac(*arguments)


@pytest.fixture
def deriving(tmp_path):
    """Starts a process, and returns it once its derivation is under way."""
    started = []

    def start(*arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(subprocess.Popen([sys.executable, *arguments], cwd=tmp_path, **pipes))
        assert b"not authenticated" in started[0].stderr.readline()
        time.sleep(0.5)
        return started[0]

    yield start
    with started[0]:
        started[0].kill()


def children(process):
    listing = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    if not listing.exists():
        pytest.skip("this system does not list a process's children")
    return [int(number) for number in listing.read_text().split()]


def test_ctrl_c_stops_the_command(deriving, tmp_path):
    process = deriving(*COMMAND.split())
    process.send_signal(signal.SIGINT)
    assert process.wait(5) != 0
    assert not list(tmp_path.iterdir())


def test_ctrl_c_stops_the_library_and_leaves_nothing_running(deriving):
    process = deriving("-c", LIBRARY)
    process.send_signal(signal.SIGINT)
    assert select.select([process.stdout], [], [], 5)[0]
    assert process.stdout.readline() == b"stopped\n"
    assert children(process) == []


def test_the_child_ends_with_its_parent(deriving):
    process = deriving(*COMMAND.split())
    (child,) = children(process)
    with os.fdopen(os.pidfd_open(child)) as ending:
        process.kill()
        assert select.select([ending], [], [], 5)[0]
