"""Tink's streaming format, against the real package and against damage."""

import base64
import io
import json
import os
import pickle
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from aes_support import noise
from fuzzing import damaged
from hypothesis import given, settings
from hypothesis import strategies as st
from support import optional_module, shared_data
from tink_support import Tink, document, opened, sealed

import modulon
from modulon import VerificationError, aes
from modulon.aes.formats import streams
from modulon.aes.formats.streaming_key import TYPE_URL
from modulon.aes.formats.tink import hkdf
from modulon.errors import InputError


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(streams, "CHUNK_BYTES", 200)


def test_a_known_file(device):
    """Tink 1.16.1 wrote these three segments of 64 bytes, under a key made for the purpose."""
    key = keyset_text(base64.b64decode("EgYIQBAQGAMaIBmDFZpqTzSsnE47n1mnnzKfosYwf4od1/iOrcFtdIxD"))
    file = bytes.fromhex(
        "1877d6bd3a1ce7512849911c0a4b2847117ff37f330106a2a7e853804168f1e310639b3d6f5cb3a47f161196"
        "40872478ae83d9534036869ecbf9670bb4ea32bd94c0da840726508bcf2620848566c2c9f4a6aa552957ecd2"
        "db7f1372a97a528e0f992c0b30f122d04de89be555eb5869c4471df5088b6b157143dedb95ab6af8dc840ea8"
        "3d499ef9cd53a1b9f769c9c7c2"
    )
    plaintext = bytes.fromhex(
        "7ecc418c8c5d501cd9724c2a2941da4d257758b18b7eb4a008aea5b56bae2c44eeee02aa4c1ffb887b603c3a"
        "83a6fca713be65da030d3dfe3f73653d2415ef9abe98af2595330c646e"
    )
    aad = bytes.fromhex("38bf40")
    assert opened(file, aes.Keyset.from_json(key), aad, device=device) == plaintext


def test_files_that_tink_wrote(device):
    for sample in json.loads(shared_data("aes/file_samples.json").read_text())["tink"]:
        key = aes.Keyset.from_json(json.dumps(sample["keyset"]))
        data, aad, plaintext = (bytes.fromhex(sample[n]) for n in ("file", "aad", "plaintext"))
        assert opened(data, key, aad, device=device) == plaintext


@pytest.mark.parametrize(("bits", "segment_size"), [(128, 41), (128, 64), (256, 99)])
def test_both_ways_with_tink_around_every_boundary(bits, segment_size, small_chunks):
    key = aes.Keyset.generate(bits, segment_size)
    peer = Tink(json.dumps(document(key)))
    for length in range(420):
        data = noise(length)
        ours, theirs = sealed(data, key, b"aad"), peer.encrypt(data, b"aad")
        assert len(ours) == len(theirs)
        assert peer.decrypt(ours, b"aad") == opened(theirs, key, b"aad") == data


@pytest.mark.parametrize("template", ["AES128_GCM_HKDF_4KB", "AES256_GCM_HKDF_1MB"])
def test_keysets_that_tink_made(fast_device, template):
    tink, streaming_aead = optional_module("tink"), optional_module("tink.streaming_aead")
    streaming_aead.register()
    handle = tink.new_keyset_handle(getattr(streaming_aead.streaming_aead_key_templates, template))
    token = optional_module("tink.secret_key_access").TOKEN
    text = tink.json_proto_keyset_format.serialize(handle, token)
    key, peer, data = aes.Keyset.from_json(text), Tink(text), noise(3_500_000)
    assert peer.decrypt(sealed(data, key, device=fast_device), b"") == data
    assert opened(peer.encrypt(data, b""), key, device=fast_device) == data


def test_hkdf_example_of_rfc_5869():
    found = hkdf("sha256", b"\x0b" * 22, bytes(range(13)), bytes(range(240, 250)), 42)
    assert found.hex().startswith(
        "3cb25f25faacd57a90434f64d0362f2a2d2d0a90cf1a5a4c5db02d56ecc4c5bf3400"
    )


def damaged_forms(file, size):
    yield from (file[:cut] for cut in range(len(file)))
    yield from (file[:i] + bytes([file[i] ^ 0x20]) + file[i + 1 :] for i in range(len(file)))
    yield from (file + bytes(extra) for extra in (1, 15, 16, size))
    parts = [file[start : start + size] for start in range(0, len(file), size)]
    for order in ([0, 2, 1, 3], [0, 1, 3], [0, 1, 1, 2, 3], [0, 1, 2, 3, 3]):
        yield b"".join(parts[i] for i in order)


@pytest.mark.parametrize("length", [150, 4 * 48 - 24])  # the second fills its last segment
def test_all_damage_is_refused(length, small_chunks):
    key, data = aes.Keyset.generate(128, 64), noise(length)
    file = sealed(data, key)
    for changed in damaged_forms(file, 64):
        received = io.BytesIO()
        with pytest.raises(VerificationError) as failure:
            aes.decrypt_file(io.BytesIO(changed), received, key)
        sent = received.getvalue()
        assert data.startswith(sent)
        assert (f"the {len(sent)} bytes" if sent else "nothing was written") in str(failure.value)
        with pytest.raises(VerificationError):
            aes.decrypt_array(io.BytesIO(changed), key)
    for other_key, aad in [(aes.Keyset.generate(128, 64), b""), (key, b"x")]:
        with pytest.raises(VerificationError, match="key or the associated data"):
            opened(file, other_key, aad)


def test_a_failure_keeps_the_earlier_output(tmp_path):
    key, source, target = aes.Keyset.generate(128, 64), tmp_path / "in", tmp_path / "out"
    source.write_bytes(sealed(noise(1000), key)[:-1])
    with pytest.raises(VerificationError, match="nothing was written"):
        aes.decrypt_file(source, target, key)
    assert list(tmp_path.iterdir()) == [source]
    target.write_bytes(b"earlier")
    with pytest.raises(VerificationError):
        aes.decrypt_file(source, target, key)
    assert target.read_bytes() == b"earlier"


def test_arrays(device, tmp_path, small_chunks):
    key, path = aes.Keyset.generate(256, 96), tmp_path / "weights"
    for count in (0, 10, 300):
        weights = np.arange(count, dtype=np.float32)
        aes.encrypt_array(modulon.to_device(weights, device), path, key, b"v1", device=device)
        assert opened(path.read_bytes(), key, b"v1") == weights.tobytes()
        for source in (path, io.BytesIO(path.read_bytes())):
            array = aes.decrypt_array(source, key, b"v1", device=device)
            assert type(array) is type(modulon.to_device(weights, device))
            assert modulon.to_host(array).tobytes() == weights.tobytes()
    out = modulon.to_device(np.ones(300, np.float32), device)
    assert aes.decrypt_array(path, key, b"v1", out=out) is out
    assert np.array_equal(modulon.to_host(out), weights)
    with pytest.raises(ValueError, match="holds 1,200 bytes, but out has 400"):
        aes.decrypt_array(path, key, b"v1", out=out[:100])
    path.write_bytes(path.read_bytes() + b"\0")
    with pytest.raises(VerificationError):
        aes.decrypt_array(path, key, b"v1", out=out)
    assert not modulon.to_host(out).any()


@pytest.mark.parametrize("where", [None, "cpu"])
def test_gpu_arrays_of_many_segments(gpu, where):
    key, data, file = aes.Keyset.generate(128, 4096), noise(100_001), io.BytesIO()
    aes.encrypt_array(modulon.to_device(data, gpu), file, key, device=where)
    assert opened(file.getvalue(), key) == data
    for home, device in [(gpu, where), ("cpu", gpu)]:
        out = modulon.to_device(np.ones(len(data), np.uint8), home)
        aes.decrypt_array(io.BytesIO(file.getvalue()), key, out=out, device=device)
        assert modulon.to_host(out).tobytes() == data
        changed = bytearray(file.getvalue())
        changed[5 * 4096 + 7] ^= 1
        with pytest.raises(VerificationError, match="segment 5 "):
            aes.decrypt_array(io.BytesIO(changed), key, out=out, device=device)
        assert not modulon.to_host(out).any()


@pytest.mark.parametrize("buffering", [0, -1])
def test_pipes_that_do_not_block(buffering):
    key, data = aes.Keyset.generate(128, 4096), noise(1_000_000)
    ends = os.pipe()
    for end in ends:
        os.set_blocking(end, False)

    def send():
        with os.fdopen(ends[1], "wb", buffering) as pipe:
            time.sleep(0.05)  # so that the reader finds it empty
            aes.encrypt_file(io.BytesIO(data), pipe, key)
            os.set_blocking(ends[1], True)  # for the flush on closing

    with ThreadPoolExecutor(1) as pool, os.fdopen(ends[0], "rb", buffering) as pipe:
        pool.submit(send)
        assert aes.decrypt_array(pipe, key).tobytes() == data


def test_the_segment_count_is_limited(monkeypatch):
    monkeypatch.setattr("modulon.aes.formats.tink.MAX_SEGMENTS", 3)
    key = aes.Keyset.generate(128, 64)
    assert len(sealed(bytes(120), key)) == 3 * 64
    with pytest.raises(ValueError, match="segments"):
        sealed(bytes(121), key)


def test_rotated_keysets():
    old, new = aes.Keyset.generate(128, 4096), aes.Keyset.generate(128, 100)
    both = document(new)
    both["key"].insert(0, document(old)["key"][0])
    rotated, data = aes.Keyset.from_json(json.dumps(both)), noise(5000)
    assert opened(sealed(data, old), rotated) == opened(sealed(data, rotated), new) == data
    both["key"][0]["status"] = "DISABLED"
    with pytest.raises(VerificationError):
        opened(sealed(data, old), aes.Keyset.from_json(json.dumps(both)))
    both["primaryKeyId"] = both["key"][0]["keyId"]
    with pytest.raises(ValueError, match="primary"):
        sealed(data, aes.Keyset.from_json(json.dumps(both)))


def test_no_output_replaces_the_key(tmp_path):
    path, link = tmp_path / "key.json", tmp_path / "link"
    aes.Keyset.generate().save(path)
    link.symlink_to(path)
    file = sealed(b"abc", path)
    for write, source in [
        (aes.encrypt_file, io.BytesIO(b"abc")),
        (aes.decrypt_file, io.BytesIO(file)),
        (aes.encrypt_array, b"abc"),
    ]:
        with pytest.raises(ValueError, match="the file of the key"):
            write(source, link, path)
    assert opened(file, path) == b"abc"


@pytest.mark.parametrize("form", ["{}", "{}==", '{{"key": "{}"}}', "{}" + "0" * 300])
def test_a_secret_given_as_a_path_is_not_repeated(form):
    text = form.format("ab" * 16)
    for use in (aes.Keyset.load, lambda key: sealed(b"", key), lambda key: opened(b"", key)):
        with pytest.raises((FileNotFoundError, ValueError), match="path") as failure:
            use(text)
        assert "abab" not in str(failure.value)


def test_a_text_file_is_no_target():
    with pytest.raises(TypeError, match="binary file"):
        aes.encrypt_array(b"abc", io.StringIO(), aes.Keyset.generate())


def test_key_files_are_private_and_kept(tmp_path):
    key, path = aes.Keyset.generate(), tmp_path / "key.json"
    key.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with pytest.raises(FileExistsError):
        aes.Keyset.generate().save(path)
    assert opened(sealed(b"abc", key), os.fspath(path)) == b"abc"
    assert repr(key) == "<Keyset, enabled keys: 1>"
    with pytest.raises(TypeError):
        pickle.dumps(key)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_keysets_as_other_programs_save_them(tmp_path, encoding):
    key, path = aes.Keyset.generate(), tmp_path / "key.json"
    text = json.dumps(document(key), indent=1).replace("keyData", "key_data").replace("=", "")
    number = str(document(key)["primaryKeyId"])
    path.write_bytes(text.replace(number, f'"{number}"').replace("\n", "\r\n").encode(encoding))
    assert opened(sealed(b"abc", path), key) == b"abc"


def test_broken_keysets_are_named_without_their_content():
    good = document(aes.Keyset.generate())
    text, value = json.dumps(good), good["key"][0]["keyData"]["value"]
    raw = base64.b64decode(value)
    values = [raw[:cut] for cut in range(len(raw))] + [b"\x08\x01" + raw]
    texts = [text.replace(value, base64.b64encode(v).decode()) for v in values]
    texts += [text[:-9], "[]", "{}", "", "[" * 10**5, '{"encryptedKeyset": "AA"}', '{"key": [1]}']
    texts += ["9" * 5000]
    texts += [text.replace(a, b) for a, b in [("ENABLED", "ON"), (TYPE_URL, "x")]]
    texts += [text.replace(f'"{value}"', other) for other in ("5", "null", '"é"')]
    for broken in texts:
        with pytest.raises(ValueError, match="not a usable Tink keyset") as failure:
            aes.Keyset.from_json(broken)
        assert value[20:30] not in str(failure.value)
        assert failure.value.__context__ is None


def keyset_text(key):
    data = {"typeUrl": TYPE_URL, "value": base64.b64encode(key).decode()}
    entry = {"keyData": data, "status": "ENABLED", "keyId": 7}
    return json.dumps({"primaryKeyId": 7, "key": [entry]})


def test_a_key_in_either_base64_alphabet(monkeypatch):
    decode = base64.b64decode
    # Python 3.15 deprecates + and / together with altchars.
    monkeypatch.setattr(base64, "b64decode", lambda text, *, validate: decode(text, None, validate))
    text = keyset_text(bytes.fromhex("12070880201010 1803 1a10") + b"\xfb\xef\xbe\xff" * 4)
    value = json.loads(text)["key"][0]["keyData"]["value"]
    assert {"+", "/"} <= set(value)
    url_safe = text.replace(value, value.replace("+", "-").replace("/", "_"))
    file = sealed(b"abc", aes.Keyset.from_json(text))
    assert opened(file, aes.Keyset.from_json(url_safe)) == b"abc"


SERIALISED_KEY = bytes.fromhex("12070880201010 1803 1a10") + noise(16)


@settings(max_examples=300)
@given(
    st.one_of(
        damaged(SERIALISED_KEY).map(keyset_text),
        damaged(keyset_text(SERIALISED_KEY).encode()).map(lambda text: text.decode("latin-1")),
    )
)
def test_fuzzed_keysets_work_or_are_refused(text):
    try:
        key = aes.Keyset.from_json(text)
        file = sealed(b"abc", key)
    except InputError as error:
        assert "keyset" in str(error)
    else:
        assert opened(file, key) == b"abc"
