"""``modulon keygen``, ``encrypt`` and ``decrypt``."""

import resource
import signal
import stat
import subprocess
import sys

import pytest
from aes_support import noise

from modulon.bench.memory import command_cost

MODULON = [sys.executable, "-m", "modulon"]
DATA = noise(2_500_000)


@pytest.fixture
def folder(tmp_path, cli, monkeypatch):
    """The working directory, with a keyset, a plaintext and its ciphertext."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").write_bytes(DATA)
    assert cli("keygen", "-o", "key.json") == (0, "", "")
    assert cli("encrypt", "data", "--key", "key.json", "-o", "sealed") == (0, "", "")
    return tmp_path


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_round_trip_names_its_kernel(folder, cli, fast_device):
    options = "--key", "key.json", "--device", fast_device, "-v"
    status, _, errors = cli("decrypt", "sealed", "-o", "back", *options)
    assert status == 0 and "kernel: aes." in errors and fast_device in errors
    assert (folder / "back").read_bytes() == DATA


def test_a_file_may_be_its_own_output(folder, cli):
    for command in ("encrypt", "decrypt"):
        assert cli(command, "data", "--key", "key.json", "--aad", "é", "-o", "data")[0] == 0
        assert ((folder / "data").read_bytes() == DATA) == (command == "decrypt")


def test_keys_are_private_and_never_replaced_by_accident(folder, cli):
    key = folder / "key.json"
    before = key.read_bytes()
    assert "--force" in cli("keygen", "-o", key)[2]
    assert "would replace" in cli("encrypt", "data", "--key", "key.json", "-o", key)[2]
    assert key.read_bytes() == before
    key.chmod(0o644)
    assert cli("keygen", "-o", key, "--force")[0] == 0
    assert key.read_bytes() != before and stat.S_IMODE(key.stat().st_mode) == 0o600
    status, _, errors = cli("decrypt", "sealed", "--key", key, "-o", "back")
    assert status == 1 and "key or the associated data is wrong" in errors
    assert names(folder) == ["data", "key.json", "sealed"]


def test_pipes(folder):
    def run(command, data):
        return subprocess.run(
            [*MODULON, command, "--key", "key.json"], input=data, capture_output=True
        )

    ciphertext = run("encrypt", DATA).stdout
    assert run("decrypt", ciphertext).stdout == DATA
    cut = run("decrypt", ciphertext[:-1])
    assert cut.returncode == 1 and cut.stdout and DATA.startswith(cut.stdout)
    assert f"the {len(cut.stdout):,} bytes already sent" in cut.stderr.decode()


def test_a_full_disk_keeps_the_earlier_output(folder):
    earlier = (folder / "sealed").read_bytes()
    done = subprocess.run(
        [*MODULON, "encrypt", "data", "--key", "key.json", "-o", "sealed", "--force"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and done.stderr.count("\n") == 1
    assert (folder / "sealed").read_bytes() == earlier and (folder / "data").read_bytes() == DATA
    assert names(folder) == ["data", "key.json", "sealed"]


def test_a_kill_keeps_the_earlier_output(folder):
    earlier = (folder / "sealed").read_bytes()
    command = [*MODULON, "encrypt", "--key", "key.json", "-o", "sealed", "--force"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(bytes(40 << 20))  # returns once most has been read and encrypted
        process.stdin.flush()
        process.kill()
    assert (folder / "sealed").read_bytes() == earlier


def test_memory_is_bounded(folder):
    with (folder / "large").open("wb") as file:
        file.truncate(600 << 20)
    peak = command_cost("encrypt", "large", "--key", "key.json", "-o", "/dev/null")[2]
    assert 20 << 20 < peak < 256 << 20


def test_ctrl_c_ends_a_write_to_a_full_pipe(folder):
    command = [*MODULON, "decrypt", "sealed", "--key", "key.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdout.read(10) == DATA[:10]
        process.send_signal(signal.SIGINT)
        assert process.wait(20) != 0


def test_openssl_format(folder, cli, monkeypatch):
    monkeypatch.setenv("SECRET", "correct horse")
    (folder / "password").write_text("correct horse\r\n")
    assert cli("keygen", "--format", "openssl", "--bits", "192", "-o", "key.hex")[0] == 0
    raw = "--key", "key.hex", "--cipher", "aes-192-ctr", "--iv", "0f" * 16
    for there, back in [
        (("--password-env", "SECRET", "--base64"), ("--password-file", "password")),
        (raw, raw),
    ]:
        status, _, errors = cli("encrypt", "data", "--format", "openssl", "-o", "enc", *there)
        assert status == 0 and errors.startswith("modulon: warning:") and "authenticated" in errors
        assert cli("decrypt", "enc", "--format", "openssl", "-o", "back", *back)[0] == 0
        assert (folder / "back").read_bytes() == DATA
        for name in ("enc", "back"):
            (folder / name).unlink()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("encrypt data", "--key is needed"),
        ("encrypt missing --key key.json", "missing: No such file"),
        ("encrypt data --key /dev/null", "not a usable Tink keyset"),
        ("encrypt data --key " + "ab" * 16, "no such file"),
        ("encrypt data --format openssl --key ababPassword.1", "no such file"),
        ("encrypt data --key key.json --base64", "--format openssl"),
        ("encrypt data --format openssl", "no terminal"),
        ("encrypt data --format openssl --key key.json", "hexadecimal"),
        ("encrypt data --format openssl --password-env NOT_SET_ANYWHERE", "not set"),
        ("encrypt data --key key.json --saltlen 16", "--format openssl"),
        ("encrypt --key -", "both be standard input"),
        ("decrypt data --key key.json", "not in Tink's format"),
        ("keygen --bits 192", "128 or 256"),
        ("keygen --segment-size 10", "segment size"),
    ],
)
def test_mistakes_get_one_line(folder, cli, arguments, message):
    status, output, errors = cli(*arguments.split(), "-o", "out")
    assert (status, output) == (1, "")
    assert message in errors and errors.count("\n") == 1 and "abab" not in errors
    assert not (folder / "out").exists()
