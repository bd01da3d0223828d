from itertools import pairwise

import pytest
from aes_support import MODES, as_array, fit, iv_for, key_for, noise, openssl
from hypothesis import given
from hypothesis import strategies as st

import modulon
from modulon import VerificationError, aes


def feed(context, data, cuts, wrap=bytes):
    edges = [0, *sorted(min(cut, len(data)) for cut in cuts), len(data)]
    parts = [context.update(wrap(data[a:b])) for a, b in pairwise(edges)]
    return b"".join(modulon.to_host(part).tobytes() for part in [*parts, context.finalize()])


def check_cuts(mode, length, cuts, wrap=bytes, **options):
    key, iv, data = key_for(mode), iv_for(mode), noise(fit(mode, length))
    extra = {"aad": b"header"} if mode == "GCM" else {}
    expected, tag = openssl(mode, key, data, iv, **extra)
    cipher, arguments = getattr(aes, mode)(key), () if mode == "ECB" else (iv,)
    encryptor = cipher.encryptor(*arguments, **extra, **options)
    assert feed(encryptor, data, cuts, wrap) == expected
    if mode == "GCM":
        assert encryptor.tag == tag
        extra["tag"] = tag
    assert feed(cipher.decryptor(*arguments, **extra, **options), expected, cuts, wrap) == data


@pytest.mark.parametrize("mode", MODES)
def test_85_bytes_then_105(device, mode):
    check_cuts(mode, 190, [85], device=device)
    check_cuts(mode, 190, [3, 5, 85], lambda part: modulon.to_device(as_array(part), device))


@pytest.mark.parametrize("mode", MODES)
@given(length=st.integers(0, 300), cuts=st.lists(st.integers(0, 300), max_size=12))
def test_any_cuts(mode, length, cuts):
    check_cuts(mode, length, cuts)


@given(length=st.integers(0, 100), cuts=st.lists(st.integers(0, 120), max_size=6))
def test_padding(device, length, cuts):
    cipher, iv, data = aes.CBC(key_for("CBC")), iv_for("CBC"), noise(length)
    expected = cipher.encrypt(data, iv, padding=True)
    assert feed(cipher.encryptor(iv, padding=True, device=device), data, cuts) == expected
    assert feed(cipher.decryptor(iv, padding=True, device=device), expected, cuts) == data


@given(cuts=st.lists(st.integers(0, 220), max_size=6))
def test_xts_sectors(cuts):
    cipher, data = aes.XTS(key_for("XTS")), noise(220)
    expected = cipher.encrypt(data, 7, sector_size=40)
    assert feed(cipher.encryptor(7, sector_size=40), data, cuts) == expected
    assert feed(cipher.decryptor(7, sector_size=40), expected, cuts) == data


def test_ctr_options():
    cipher, data, options = aes.CTR(bytes(16)), noise(50), {"offset": 21, "nonce": b"abcd"}
    expected = cipher.encrypt(data, bytes(8), **options)
    assert feed(cipher.encryptor(bytes(8), **options), data, [1, 30]) == expected


@pytest.mark.parametrize("mode", ["CFB", "OFB", "CTR", "GCM"])
def test_stream_modes_hold_nothing_back(mode):
    encryptor = getattr(aes, mode)(bytes(16)).encryptor(iv_for(mode))
    assert [len(encryptor.update(bytes(n))) for n in (85, 1, 104)] == [85, 1, 104]


def test_gcm_releases_nothing_before_the_tag():
    cipher, iv = aes.GCM(bytes(16)), bytes(12)
    ciphertext, tag = cipher.encrypt(noise(100), iv)
    good, bad = cipher.decryptor(iv), cipher.decryptor(iv)
    assert good.update(ciphertext) == bad.update(ciphertext[:-1]) == b""
    with pytest.raises(ValueError, match="tag is needed"):
        good.finalize()
    assert good.finalize(tag) == noise(100)
    with pytest.raises(VerificationError):
        bad.finalize(tag)
    with pytest.raises(ValueError, match="finalized"):
        bad.finalize(tag)
    with pytest.raises(VerificationError):
        cipher.decryptor(iv, tag).finalize()


def test_a_partial_block_is_refused_at_the_end():
    encryptor = aes.CBC(bytes(16)).encryptor(bytes(16))
    encryptor.update(bytes(20))
    with pytest.raises(ValueError, match="20 bytes"):
        encryptor.finalize()
    with pytest.raises(ValueError, match="finalized"):
        encryptor.update(bytes(12))
