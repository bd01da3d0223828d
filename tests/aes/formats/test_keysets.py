"""Rotation and encrypted keysets, against the real ``tink`` package."""

import base64
import io
import json
import os
import stat
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from fuzzing import damaged
from hypothesis import given, settings
from hypothesis import strategies as st
from support import optional_module
from tink_support import Tink, document, opened, sealed

from modulon import VerificationError, aes
from modulon.aes.formats import keyset_files
from modulon.errors import InputError, InputTypeError

UNPROTECTED = SimpleNamespace(encrypt=lambda data, aad: data, decrypt=lambda data, aad: data)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "key.json"


@pytest.fixture(scope="module")
def tink():
    for name in ("aead", "streaming_aead"):
        optional_module(f"tink.{name}").register()
    optional_module("tink.secret_key_access")
    return optional_module("tink")


def wrapping_key(tink):
    handle = tink.new_keyset_handle(tink.aead.aead_key_templates.AES256_GCM)
    return handle.primitive(tink.aead.Aead)


def as_json(tink, handle):
    return tink.json_proto_keyset_format.serialize(handle, tink.secret_key_access.TOKEN)


def mixed_keyset(tink):
    """Tink's JSON of a primary key, then a disabled one, one of another type, a destroyed one."""
    templates = tink.streaming_aead.streaming_aead_key_templates
    names = ["AES128_GCM_HKDF_4KB", "AES256_GCM_HKDF_4KB", "AES128_CTR_HMAC_SHA256_4KB"]
    handles = [tink.new_keyset_handle(getattr(templates, name)) for name in names]
    keys = [json.loads(as_json(tink, handle))["key"][0] for handle in handles]
    keys[1]["status"] = "DISABLED"
    keys.append({"status": "DESTROYED", "keyId": 2**32 - 1, "outputPrefixType": "RAW"})
    return {"primaryKeyId": keys[0]["keyId"], "key": keys}


def ids(keyset):
    keys = keyset.keys()
    return [key.id for key in keys]


def test_rotation_with_tink(tink):
    before = mixed_keyset(tink)
    old = aes.Keyset.from_json(json.dumps(before))
    new = old.rotate()
    after = document(new)
    assert document(old) == before and after["key"][:-1] == before["key"]
    alone = {"primaryKeyId": after["primaryKeyId"], "key": after["key"][-1:]}
    assert Tink(json.dumps(alone)).decrypt(sealed(b"new", new), b"") == b"new"
    assert Tink(json.dumps(after)).decrypt(sealed(b"old", old), b"") == b"old"
    assert opened(Tink(json.dumps(before)).encrypt(b"old", b""), new) == b"old"
    assert [(k.status, k.is_primary, k.type, k.bits, k.segment_size) for k in new.keys()] == [  # noqa: SIM118
        ("enabled", False, "AesGcmHkdfStreamingKey", 128, 4096),
        ("disabled", False, "AesGcmHkdfStreamingKey", 256, 4096),
        ("enabled", False, "AesCtrHmacStreamingKey", None, None),
        ("destroyed", False, "", None, None),
        ("enabled", True, "AesGcmHkdfStreamingKey", 128, 4096),
    ]


def test_a_new_key_has_the_parameters_of_the_primary_one():
    first = document(aes.Keyset.generate())
    value = bytes.fromhex("1206 0864 1010 1804 1a28") + bytes(40)  # 100, 16, SHA-512
    first["key"][0]["keyData"]["value"] = base64.b64encode(value).decode()
    keyset = aes.Keyset(first).add(256, 999)
    made = base64.b64decode(document(keyset.rotate())["key"][-1]["keyData"]["value"])
    assert made[:10] == value[:10] and len(made) == len(value) and made != value
    assert (keyset.keys()[1].bits, keyset.keys()[1].segment_size) == (256, 999)


def test_a_new_id_is_not_one_in_use(monkeypatch):
    draws = iter([4, 4, 4, 8])
    monkeypatch.setattr("secrets.randbelow", lambda bound: next(draws))
    assert ids(aes.Keyset.generate().rotate()) == [5, 9]


def test_add_then_promote_then_disable():
    first = aes.Keyset.generate(128, 64)
    added = first.add()
    old_id, new_id = ids(added)
    promoted = added.promote(new_id)
    assert opened(sealed(b"a", added), first) == opened(sealed(b"a", promoted), added) == b"a"
    disabled, old_file = promoted.disable(old_id), sealed(b"a", first)
    for file, keyset in [(sealed(b"a", promoted), first), (old_file, disabled)]:
        with pytest.raises(VerificationError):
            opened(file, keyset)
    assert opened(old_file, disabled.enable(old_id)) == b"a"


def test_the_other_spelling_of_the_primary_id_is_not_left_behind():
    text = json.dumps(document(aes.Keyset.generate())).replace("primaryKeyId", "primary_key_id")
    rotated = aes.Keyset.from_json(text).rotate()
    assert set(document(rotated)) == {"primaryKeyId", "key"} and rotated.keys()[1].is_primary


def test_changes_that_are_refused(tink):
    mixed = mixed_keyset(tink)
    keyset = aes.Keyset(mixed)
    primary, disabled, other, destroyed = ids(keyset)
    for change, argument, words in [
        (keyset.disable, primary, "is the primary"),
        (keyset.promote, disabled, "is disabled"),
        (keyset.promote, other, "cannot encrypt"),
        (keyset.enable, destroyed, "is destroyed"),
        (keyset.disable, destroyed, "is destroyed"),
        (keyset.enable, 0, "no key 0"),
        (keyset.enable, primary + 2**32, "key_id"),
        (keyset.rotate, 192, "128 or 256"),
        (aes.Keyset(mixed | {"primaryKeyId": other}).disable, primary, "no enabled key"),
        (aes.Keyset(mixed | {"key": mixed["key"] * 2}).enable, disabled, "several keys"),
    ]:
        with pytest.raises(InputError, match=words):
            change(argument)
    with pytest.raises(InputTypeError):
        keyset.enable(str(disabled))


def test_no_output_replaces_the_file_of_a_rotated_keyset(path):
    aes.Keyset.generate().save(path)
    with pytest.raises(InputError, match="the file of the key"):
        aes.encrypt_array(b"", path, aes.Keyset.load(path).rotate())


@pytest.mark.parametrize("aad", [b"", b"tenant 7"])
@pytest.mark.parametrize("form", ["json_proto_keyset_format", "proto_keyset_format"])
def test_encrypted_keysets_both_ways_with_tink(tink, path, form, aad):
    kms, mixed, form = wrapping_key(tink), mixed_keyset(tink), getattr(tink, form)
    handle = tink.json_proto_keyset_format.parse(json.dumps(mixed), tink.secret_key_access.TOKEN)
    theirs = form.serialize_encrypted(handle, kms, aad)
    is_text = isinstance(theirs, str)
    path.write_bytes(theirs.encode() if is_text else theirs)
    keyset = aes.Keyset.load(path, wrap=kms, aad=aad)
    assert document(keyset) == mixed

    rotated = aes.Keyset.edit(path, aes.Keyset.rotate, wrap=kms, aad=aad)
    ours = form.parse_encrypted(path.read_text() if is_text else path.read_bytes(), kms, aad)
    assert json.loads(as_json(tink, ours)) == document(rotated)

    keyset.save(path, overwrite=True, wrap=kms, aad=aad)
    ours = tink.json_proto_keyset_format.parse_encrypted(path.read_text(), kms, aad)
    assert json.loads(as_json(tink, ours)) == mixed
    assert mixed["key"][0]["keyData"]["value"] not in path.read_text()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    if is_text:
        info = json.loads(path.read_text())["keysetInfo"]
        assert info["keyInfo"].pop()["typeUrl"] == ""  # Tink leaves an empty string out
        assert info["keyInfo"] == json.loads(theirs)["keysetInfo"]["keyInfo"][:-1]


def test_wrong_wrapping(tink, path):
    kms, keyset = wrapping_key(tink), aes.Keyset.generate()
    keyset.save(path)
    with pytest.raises(InputError, match="not an encrypted keyset"):
        aes.Keyset.load(path, wrap=kms)
    with pytest.raises(InputError, match="give wrap too"):
        aes.Keyset.load(path, aad=b"a")
    with pytest.raises(InputTypeError, match="encrypt and decrypt"):
        aes.Keyset.load(path, wrap=keyset)
    keyset.save(path, overwrite=True, wrap=kms, aad=b"a")
    with pytest.raises(InputError, match=r"is encrypted.*wrap="):
        aes.Keyset.load(path)
    for wrap, aad in [(kms, b""), (wrapping_key(tink), b"a")]:
        with pytest.raises(VerificationError, match="wrapping key or the associated data"):
            aes.Keyset.load(path, wrap=wrap, aad=aad)


def test_a_kms_that_fails_loses_nothing(path):
    def unreachable(data, aad):
        raise ConnectionError

    keyset = aes.Keyset.generate()
    keyset.save(path, wrap=UNPROTECTED)
    before = path.read_bytes()
    for method, function, error in [
        ("encrypt", unreachable, ConnectionError),
        ("encrypt", lambda data, aad: data.hex(), InputTypeError),
        ("encrypt", lambda data, aad: data[:-1], InputError),
        ("decrypt", unreachable, ConnectionError),
    ]:
        kms = SimpleNamespace(**vars(UNPROTECTED) | {method: function})
        with pytest.raises(error):
            keyset.save(path, overwrite=True, wrap=kms)
        with pytest.raises(error):
            aes.Keyset.edit(path, aes.Keyset.rotate, wrap=kms)
    assert path.read_bytes() == before


def test_the_unauthenticated_info_is_not_believed(path):
    keyset = aes.Keyset.generate().rotate()
    keyset.save(path, wrap=UNPROTECTED)
    envelope = json.loads(path.read_text())
    envelope["keysetInfo"] = {"primaryKeyId": ids(keyset)[0], "keyInfo": []}
    envelope["key"] = document(aes.Keyset.generate())["key"]
    assert aes.Keyset.from_json(json.dumps(envelope), wrap=UNPROTECTED).keys() == keyset.keys()


def test_wrapped_keys_are_not_written_in_the_clear_by_accident(path):
    saved, clear = aes.Keyset.generate(), path.with_name("clear.json")
    saved.save(path, wrap=UNPROTECTED)
    loaded = aes.Keyset.load(path, wrap=UNPROTECTED)
    for keyset in (saved, loaded, loaded.rotate().disable(ids(loaded)[0])):
        with pytest.raises(InputError, match="cleartext=True"):
            keyset.save(clear)
    with pytest.raises(InputError, match="not both"):
        loaded.save(clear, wrap=UNPROTECTED, cleartext=True)
    assert not clear.exists()
    loaded.save(clear, cleartext=True)
    assert document(aes.Keyset.load(clear)) == document(saved)


BINARY = bytes.fromhex("0807 1266 0a5e 0a3d") + (
    b"type.googleapis.com/google.crypto.tink.AesGcmHkdfStreamingKey"
    + bytes.fromhex("121b 12070880201010 1803 1a10")
    + b"sixteen secrets!"
    + bytes.fromhex("1801 1001 1807 2003")
)
ENVELOPE = bytes([0x12, len(BINARY)]) + BINARY


def test_the_binary_keyset_that_is_fuzzed_is_good():
    assert ids(aes.Keyset._parse(ENVELOPE, "it", UNPROTECTED, b"")) == [7]


@settings(max_examples=300)
@given(damaged(ENVELOPE) | damaged(BINARY).map(lambda b: bytes([0x12, len(b) % 128]) + b))
def test_fuzzed_envelopes_work_or_are_refused(content):
    try:
        keyset = aes.Keyset._parse(content, "it", UNPROTECTED, b"").rotate()
    except InputError as error:
        assert "keyset" in str(error) and "secrets" not in str(error)
    else:
        assert opened(sealed(b"abc", keyset), keyset) == b"abc"


@given(st.lists(st.tuples(st.sampled_from(["add", "promote", "disable", "enable"]), st.integers())))
def test_any_changes_keep_every_key_and_one_enabled_primary(steps):
    keyset = aes.Keyset.generate(128, 64)
    files = {ids(keyset)[0]: sealed(b"a", keyset)}
    for action, choice in steps:
        key_id = ids(keyset)[choice % len(files)]
        try:
            keyset = keyset.add() if action == "add" else getattr(keyset, action)(key_id)
        except InputError:
            assert action in ("promote", "disable")
        if action == "add":
            files[ids(keyset)[-1]] = sealed(b"a", keyset.promote(ids(keyset)[-1]))
    keys = keyset.keys()
    assert [key.status for key in keys if key.is_primary] == ["enabled"]
    assert all(opened(file, keyset.enable(key_id)) == b"a" for key_id, file in files.items())


def test_an_edit_may_not_drop_a_key(path):
    aes.Keyset.generate().save(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match="would lose a key"):
        aes.Keyset.edit(path, lambda keyset: aes.Keyset.generate())
    with pytest.raises(InputTypeError, match="must return a Keyset"):
        aes.Keyset.edit(path, lambda keyset: None)
    assert path.read_bytes() == before


def test_an_edit_that_fails_keeps_the_mode(path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    aes.Keyset.generate().save(path)
    path.chmod(0o640)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        aes.Keyset.edit(path, aes.Keyset.rotate)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_keyset_in_the_place_of_its_path_is_not_quoted():
    parsed = document(aes.Keyset.generate())
    text, secret = json.dumps(parsed), parsed["key"][0]["keyData"]["value"]
    for given_as in (
        "\ufeff" + text,
        f"'{text}'",
        f"KEY={text}",
        Path(text),
        text.encode(),
        parsed,
    ):
        for read in (aes.Keyset.load, lambda path: aes.Keyset.edit(path, aes.Keyset.rotate)):
            with pytest.raises((InputError, InputTypeError), match="path") as failure:
                read(given_as)
            assert secret not in "".join(traceback.format_exception(failure.value))


def test_an_edit_makes_no_keyset_too_long_to_load(path, monkeypatch):
    aes.Keyset.generate().save(path)
    monkeypatch.setattr(keyset_files, "MAX_KEYSET_BYTES", path.stat().st_size)
    with pytest.raises(InputError, match="too long"):
        aes.Keyset.edit(path, aes.Keyset.rotate)
    assert len(aes.Keyset.load(path).keys()) == 1


def test_edits_at_once_lose_no_key(path):
    aes.Keyset.generate().save(path)
    program = (
        "import sys; from modulon.aes import Keyset; print(flush=True)\n"
        "for _ in range(20): print(Keyset.edit(sys.argv[1], Keyset.rotate).keys()[-1].id)"
    )

    def rotate(keyset):
        aes.Keyset.load(path)  # closing this descriptor would end a POSIX lock
        return keyset.rotate()

    with (
        subprocess.Popen([sys.executable, "-c", program, path], stdout=subprocess.PIPE) as other,
        ThreadPoolExecutor(4) as pool,
    ):
        other.stdout.readline()
        made = list(pool.map(lambda _: ids(aes.Keyset.edit(path, rotate))[-1], range(20)))
        made += map(int, other.stdout)
    assert sorted(ids(aes.Keyset.load(path))[1:]) == sorted(made) and len(made) == 40


def test_the_command(path, cli):
    def run(action, *arguments):
        status, output, errors = cli("keyset", action, link, *arguments, "--json")
        assert (status, errors) == (0, "")
        return [(key["status"], key["is_primary"], key["bits"]) for key in json.loads(output)]

    link = path.with_name("link")
    link.symlink_to(path)
    aes.Keyset.generate().save(path)
    path.chmod(0o644)
    owner = 4321 if os.geteuid() == 0 else os.geteuid()
    os.chown(path, owner, -1)
    assert run("add", "--bits", 128) == [("enabled", True, 256), ("enabled", False, 128)]
    old, new = ids(aes.Keyset.load(path))
    assert run("promote", new) == [("enabled", False, 256), ("enabled", True, 128)]
    assert run("disable", old) == run("list") == [("disabled", False, 256), ("enabled", True, 128)]
    assert run("enable", old)[0] == ("enabled", False, 256)
    assert run("rotate")[1:] == [("enabled", False, 128), ("enabled", True, 128)]
    assert (path.stat().st_uid, stat.S_IMODE(path.stat().st_mode)) == (owner, 0o600)
    assert link.is_symlink()
    table = cli("keyset", "list", path)[1]
    assert str(old) in table and table.count("primary") == 1
    assert not [
        key for key in json.loads(path.read_text())["key"] if key["keyData"]["value"] in table
    ]


def test_the_command_refuses(path, cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))
    aes.Keyset.generate().save(path)
    before, (primary,) = path.read_bytes(), ids(aes.Keyset.load(path))
    for arguments, status, words in [
        (("disable", path, primary), 1, "is the primary one"),
        (("disable", path), 2, "needs a key's ID"),
        (("rotate", path, primary), 2, "takes no key's ID"),
        (("list", path, "--bits", 128), 2, "for rotate and add"),
        (("rotate", path, "--segment-size", 9), 1, "segment size"),
        (("rotate", path.with_name("none.json")), 1, "No such file"),
        (("rotate", "-"), 1, "not a regular file"),
    ]:
        result = cli("keyset", *arguments)
        assert result[0] == status and words in result[2]
    path.chmod(0o400)
    assert "read-only" in cli("keyset", "rotate", path)[2]
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]
