"""Batches, as arrays and as lists."""

import numpy as np
import pytest
from aes_support import as_array, decrypt, encrypt, fit, iv_for, key_for, noise, openssl

import modulon
from modulon import VerificationError, aes
from modulon.device.pipeline import CHUNK_BYTES

with_ivs = pytest.mark.parametrize("mode", ["CBC", "CFB", "OFB", "CTR", "XTS", "GCM"])


def check_batch(mode, device, rows, length, resident=True):
    key, length = key_for(mode), fit(mode, length)
    data = as_array(noise(rows * length)).reshape(rows, length)
    ivs = as_array(noise(rows * len(iv_for(mode)), 5)).reshape(rows, len(iv_for(mode)))
    expected = [openssl(mode, key, bytes(m), bytes(iv)) for m, iv in zip(data, ivs, strict=True)]
    if resident:
        data, ivs = modulon.to_device(data, device), modulon.to_device(ivs, device)
    result, tags = encrypt(mode, key, data, ivs, device=device)
    assert [bytes(row) for row in modulon.to_host(result)] == [text for text, _ in expected]
    if mode == "GCM":
        assert [bytes(row) for row in modulon.to_host(tags)] == [tag for _, tag in expected]
    decrypt(mode, key, result, ivs, tags, out=result, device=device)
    assert np.array_equal(modulon.to_host(result), modulon.to_host(data))


@with_ivs
def test_arrays(device, mode):
    for rows, length in [(0, 32), (1, 40), (3, 0), (15, 50), (33, 16), (2, 530)]:
        check_batch(mode, device, rows, length)


@with_ivs
def test_arrays_on_both_gpu_designs(design, mode):
    for rows, length in [(257, 16), (300, 100), (9, 4096), (3, 20_001), (70, 528)]:
        check_batch(mode, design, rows, length)


@with_ivs
def test_host_batch_streams_through_a_gpu(gpu, mode):
    check_batch(mode, gpu, 300, 2000, resident=False)


@pytest.mark.parametrize("mode", ["CBC", "CTR", "GCM"])
def test_batch_of_long_messages(mode):
    check_batch(mode, "cpu", 2, CHUNK_BYTES + 48)


@with_ivs
def test_lists_of_differing_lengths(device, mode):
    key = key_for(mode)
    messages = [noise(fit(mode, n), seed) for seed, n in enumerate([0, 40, 33, 40, 200, 17, 63])]
    ivs = [iv_for(mode, seed) for seed in range(len(messages))]
    expected = [openssl(mode, key, m, iv) for m, iv in zip(messages, ivs, strict=True)]
    texts, tags = encrypt(mode, key, messages, ivs, device=device)
    assert list(zip(texts, tags or [None] * len(texts), strict=True)) == expected
    assert decrypt(mode, key, texts, ivs, tags, device=device) == messages
    assert encrypt(mode, key, [], [], device=device)[0] == []


def test_list_of_arrays_keeps_their_types():
    arrays, ivs = [np.arange(4.0), np.ones((2, 3), np.int16)], [bytes(12), b"\1" * 12]
    texts, tags = aes.GCM(bytes(16)).encrypt(arrays, ivs, [b"a", b"bc"])
    assert (texts[1].tobytes(), tags[1]) == openssl(
        "GCM", bytes(16), bytes(arrays[1]), ivs[1], b"bc"
    )
    back = aes.GCM(bytes(16)).decrypt(texts, ivs, tags, [b"a", b"bc"])
    assert [(a.dtype, a.tolist()) for a in back] == [(a.dtype, a.tolist()) for a in arrays]


def test_padded_batches(device):
    cipher, ivs = aes.CBC(bytes(16)), [iv_for("CBC", seed) for seed in range(3)]
    data = as_array(noise(63)).reshape(3, 21)
    singly = [cipher.encrypt(bytes(m), iv, padding=True) for m, iv in zip(data, ivs, strict=True)]
    padded = cipher.encrypt(modulon.to_device(data, device), ivs, padding=True, device=device)
    assert [bytes(row) for row in modulon.to_host(padded)] == singly
    back = cipher.decrypt(padded, ivs, padding=True, device=device)
    assert np.array_equal(modulon.to_host(back), data)
    ragged = [b"", b"x" * 16, b"y" * 17]
    texts = cipher.encrypt(ragged, ivs, padding=True, device=device)
    assert texts == [cipher.encrypt(m, iv, padding=True) for m, iv in zip(ragged, ivs, strict=True)]
    assert cipher.decrypt(texts, ivs, padding=True, device=device) == ragged


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize(("iv_size", "tag_size"), [(12, 16), (12, 13), (20, 8)])
def test_gcm_batch_with_shared_and_own_aad(device, iv_size, tag_size, resident):
    key, data = key_for("GCM"), as_array(noise(2 * 3 * 40)).reshape(2, 3, 40)
    ivs, aads = (as_array(noise(6 * n)).reshape(2, 3, n) for n in (iv_size, 19))
    cipher = aes.GCM(key, tag_size=tag_size)
    source = modulon.to_device(data, device) if resident else data
    for aad in (aads, b"shared"):
        sealed, own_tags = cipher.encrypt(source, ivs, aad, device=device)
        texts, tags = modulon.to_host(sealed), modulon.to_host(own_tags).copy()
        assert tags.shape == (2, 3, tag_size)
        for at in np.ndindex(2, 3):
            own = aad if isinstance(aad, bytes) else bytes(aad[at])
            text, tag = openssl("GCM", key, bytes(data[at]), bytes(ivs[at]), own)
            assert (bytes(texts[at]), bytes(tags[at])) == (text, tag[:tag_size])
        opened = cipher.decrypt(sealed, ivs, own_tags, aad, device=device)
        assert np.array_equal(modulon.to_host(opened), data)
        for byte in (0, -1):
            forged = tags.copy()
            forged[1, 1, byte] ^= 0x80
            with pytest.raises(VerificationError, match="message 4"):
                cipher.decrypt(sealed, ivs, forged, aad, device=device)


def test_long_gcm_batch_with_its_aad_on_the_gpu(design):
    key = key_for("GCM")
    rows = [as_array(noise(150 * n)).reshape(150, n) for n in (70, 12, 300)]
    tags = aes.GCM(key).encrypt(*(modulon.to_device(array, design) for array in rows))[1]
    expected = [openssl("GCM", key, *map(bytes, row))[1] for row in zip(*rows, strict=True)]
    assert [bytes(tag) for tag in modulon.to_host(tags)] == expected


def test_a_bad_tag_names_its_message():
    cipher, ivs = aes.GCM(bytes(16)), [iv_for("GCM", seed) for seed in range(4)]
    texts, tags = cipher.encrypt([b"a", b"bb", b"c", b"d"], ivs)
    tags[3] = tags[2]
    with pytest.raises(VerificationError, match="message 3"):
        cipher.decrypt(texts, ivs, tags)


def test_xts_takes_a_list_of_sector_numbers():
    cipher, data = aes.XTS(key_for("XTS")), as_array(noise(96)).reshape(3, 32)
    expected = [cipher.encrypt(bytes(m), n) for m, n in zip(data, [9, 2, 7], strict=True)]
    assert [bytes(row) for row in cipher.encrypt(data, [9, 2, 7])] == expected
    assert [bytes(row) for row in cipher.encrypt(data, np.array([9, 2, 7]))] == expected


def test_batches_that_do_not_match_are_refused():
    cipher, data = aes.CTR(bytes(16)), np.zeros((3, 16), np.uint8)
    with pytest.raises(ValueError, match="batch of shape"):
        cipher.encrypt(data, np.zeros((2, 16), np.uint8))
    with pytest.raises(ValueError, match="one for each"):
        cipher.encrypt([b"a", b"b"], bytes(16))
    with pytest.raises(ValueError, match="2 messages"):
        cipher.encrypt([b"a", b"b"], [bytes(16)])
    with pytest.raises(ValueError, match="row for each message"):
        aes.GCM(bytes(16)).decrypt(data, np.zeros((3, 12), np.uint8), bytes(16))
