"""Moving an encrypted folder to a new key."""

import json
import stat

import numpy as np
import pytest

from modulon import VerificationError, aes, checkpoints

OLD = aes.Keyset.generate(128, 64)
BOTH = OLD.rotate()
OLD_ID, NEW_ID = (key.id for key in BOTH.keys())  # noqa: SIM118
FILES = {"a.txt": b"a" * 500, "inner/b.txt": b"b" * 500}


@pytest.fixture
def encrypted(tmp_path):
    (tmp_path / "plain" / "inner").mkdir(parents=True)
    for name, content in FILES.items():
        (tmp_path / "plain" / name).write_bytes(content)
    checkpoints.encrypt_folder(tmp_path / "plain", tmp_path / "enc", OLD, b"v1")
    return tmp_path / "enc"


def test_the_commands_move_every_file_and_the_manifest(encrypted, cli):
    BOTH.save(key := encrypted.with_name("key.json"))
    arguments = encrypted, "--key", key, "--aad", "v1"
    (encrypted / "a.txt.enc").chmod(0o640)

    def ids():
        return [row["id"] for row in json.loads(cli("whichkey", *arguments, "--json")[1])]

    assert ids() == [OLD_ID] * 3
    assert cli("reencrypt", *arguments) == (0, "", "")
    assert ids() == [NEW_ID] * 3
    folder = checkpoints.EncryptedFolder(encrypted, BOTH.disable(OLD_ID), aad=b"v1")
    assert {name: folder.read(name) for name in folder.names()} == FILES
    assert stat.S_IMODE((encrypted / "a.txt.enc").stat().st_mode) == 0o640


def test_a_damaged_folder_is_left_as_it_was(encrypted):
    last = encrypted / "inner%2Fb.txt.enc"
    last.write_bytes(last.read_bytes()[:200] + bytes(16) + last.read_bytes()[216:])
    before = {path: path.read_bytes() for path in encrypted.iterdir()}
    with pytest.raises(VerificationError, match="segment 3 "):
        checkpoints.reencrypt_folder(encrypted, BOTH, b"v1")
    assert {path: path.read_bytes() for path in encrypted.iterdir()} == before
    assert sorted(path.name for path in encrypted.parent.iterdir()) == ["enc", "plain"]


def test_a_folder_is_not_moved_to_a_key_that_was_never_saved(tmp_path):
    aes.Keyset.generate().save(tmp_path / "key")
    saved = aes.Keyset.load(tmp_path / "key")
    checkpoints.save_folder({"w": np.ones(2)}, tmp_path / "model", saved)
    with pytest.raises(ValueError, match="not been saved"):
        checkpoints.reencrypt_folder(tmp_path / "model", saved.rotate())
    assert checkpoints.load_folder(tmp_path / "model", saved, framework="numpy")["w"].all()
