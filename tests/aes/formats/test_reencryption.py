"""Finding a file's key, and moving the file to the primary key."""

import io
import json
import stat
import tracemalloc

import pytest
from aes_support import noise
from tink_support import Tink, document, opened, sealed

from modulon import VerificationError, aes
from modulon.aes.formats import streams
from modulon.errors import InputError

OLD = aes.Keyset.generate(128, 4096)
BOTH = OLD.rotate(256, 1000)
OLD_ID, NEW_ID = (key.id for key in BOTH.keys())  # noqa: SIM118
DATA = noise(20_000)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "file").write_bytes(sealed(DATA, OLD, b"v1"))
    return tmp_path / "file"


def test_tink_reads_the_file_without_the_old_key(path):
    path.chmod(0o640)
    counts = []
    assert aes.which_key(path, BOTH, b"v1") == BOTH.keys()[0]
    aes.reencrypt_file(path, BOTH, b"v1", progress=counts.append)
    assert aes.which_key(io.BytesIO(path.read_bytes()), BOTH, b"v1") == BOTH.keys()[1]
    peer = Tink(json.dumps(document(BOTH.disable(OLD_ID))))
    assert peer.decrypt(path.read_bytes(), b"v1") == DATA
    assert stat.S_IMODE(path.stat().st_mode) == 0o640 and sum(counts) == len(DATA)


def test_a_file_that_fails_is_left_as_it_was(path):
    good = path.read_bytes()
    for content, aad in [
        (good, b"v2"),
        (good[:8192], b"v1"),
        (good[:9000] + bytes(16) + good[9016:], b"v1"),
        (DATA, b"v1"),
    ]:
        path.write_bytes(content)
        with pytest.raises(VerificationError, match=str(path)):
            aes.reencrypt_file(path, BOTH, aad)
        assert path.read_bytes() == content and list(path.parent.iterdir()) == [path]
    for stream in ("-", io.BytesIO(good), path.parent):
        with pytest.raises(InputError, match="regular file"):
            aes.reencrypt_file(stream, BOTH)


def test_a_file_is_not_moved_to_a_key_that_was_never_saved(path):
    key, before = path.with_name("key.json"), path.read_bytes()
    key.write_text(json.dumps(document(OLD)))
    added = aes.Keyset.load(key).add()
    promoted = added.promote(added.keys()[-1].id)
    for keyset in (promoted, aes.Keyset.from_json(key.read_text()).rotate()):
        with pytest.raises(InputError, match="save the keyset first"):
            aes.reencrypt_file(path, keyset, b"v1")
    assert path.read_bytes() == before
    added.save(key, overwrite=True)
    aes.reencrypt_file(path, promoted, b"v1")
    assert aes.which_key(path, key, b"v1") == added.keys()[-1]


def test_a_newer_file_is_not_replaced_by_the_older_one(path):
    with pytest.raises(InputError, match="another program"):
        aes.reencrypt_file(
            path, BOTH, b"v1", progress=lambda _: aes.encrypt_array(b"new", path, OLD)
        )
    assert opened(path.read_bytes(), OLD) == b"new"


def test_memory_is_bounded(path, monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 1 << 16)
    aes.encrypt_array(bytes(8 << 20), path, OLD)
    tracemalloc.start()
    try:
        aes.reencrypt_file(path, BOTH)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 << 20


def test_the_commands_go_on_after_a_bad_file(path, cli):
    key, bad = path.with_name("key.json"), path.with_name("bad")
    BOTH.save(key)
    bad.write_bytes(DATA)

    def run(command, *arguments):
        return cli(command, *arguments, "--key", key, "--aad", "v1")

    status, output, errors = run("whichkey", bad, path, "--json")
    assert status == 1 and f"cannot decrypt {bad}" in errors
    assert json.loads(output) == [{"file": str(path), "id": OLD_ID, "is_primary": False}]
    status, _, errors = run("reencrypt", bad, key, path.with_name("none"), path)
    assert status == 1 and len(errors.splitlines()) == 3 and "the file of the key" in errors
    status, output, _ = run("whichkey", path)
    assert status == 0 and output.split()[-2:] == [str(NEW_ID), "yes"]
    assert run("reencrypt", path) == (0, "", "")
    assert opened(path.read_bytes(), BOTH.disable(OLD_ID), b"v1") == DATA
