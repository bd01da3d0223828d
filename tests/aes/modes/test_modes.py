"""Every mode against OpenSSL and the reference, around the widths of vectors, tiles and grains."""

import numpy as np
import pytest
from aes_support import (
    MODES,
    as_array,
    check_against_openssl,
    decrypt,
    encrypt,
    fit,
    iv_for,
    key_for,
    noise,
    openssl,
)
from hypothesis import given
from hypothesis import strategies as st

import modulon
from modulon import aes
from modulon.aes import reference
from modulon.aes.backends import cpu
from modulon.device import small_calls
from modulon.device.pipeline import CHUNK_BYTES

every_mode = pytest.mark.parametrize("mode", MODES)
SHORT = (0, 1, 15, 16, 17, 31, 33, 127, 128, 129, 255, 257, 511, 512, 513, 1040)
LONG = (4095, 4096, 4112, 8192, 12289, 70001)


@every_mode
@pytest.mark.parametrize("key_size", [16, 24, 32])
def test_matches_openssl(device, mode, key_size):
    for length in SHORT if device == "python" else SHORT + LONG:
        data = noise(fit(mode, length))
        check_against_openssl(mode, key_for(mode, key_size), data, iv_for(mode), device=device)


@every_mode
def test_both_gpu_designs_in_place_and_misaligned(design, mode):
    key, iv = key_for(mode, 32), iv_for(mode)
    for length, shift in [(16, 0), (4096, 0), (100_000, 0), (50_001, 3), (40_000, 8)]:
        data = noise(fit(mode, length))
        expected, tag = openssl(mode, key, data, iv)
        whole = modulon.to_device(as_array(bytes(shift) + data + bytes(20)), design)
        buffer = whole[shift : shift + len(data)]
        apart, apart_tag = encrypt(mode, key, buffer, iv)
        assert (modulon.to_host(apart).tobytes(), apart_tag) == (expected, tag)
        assert modulon.to_host(decrypt(mode, key, apart, iv, tag)).tobytes() == data
        assert encrypt(mode, key, buffer, iv, out=buffer)[1] == tag
        assert modulon.to_host(whole).tobytes() == bytes(shift) + expected + bytes(20)
        assert decrypt(mode, key, buffer, iv, tag, out=buffer) is buffer
        assert modulon.to_host(whole).tobytes() == bytes(shift) + data + bytes(20)


@every_mode
@pytest.mark.parametrize("streaming", [False, True])
def test_many_grains_in_place_and_apart(fast_device, mode, streaming, monkeypatch):
    if fast_device != "cpu":
        pytest.skip("grains are the CPU's")
    monkeypatch.setattr(small_calls, "MAX_BYTES", 0)
    monkeypatch.setattr(cpu, "GRAIN_BYTES", 8192)
    monkeypatch.setattr(cpu, "STREAMING_BYTES", 0 if streaming else 2**40)
    key, iv = key_for(mode), iv_for(mode)
    for length, shift in [(48, 0), (16_384, 0), (30_000, 16), (30_001, 5)]:
        data = noise(fit(mode, length))
        expected, tag = openssl(mode, key, data, iv)
        memory = np.zeros(len(data) + 64, np.uint8)
        buffer = memory[(shift - memory.ctypes.data) % 64 :][: len(data)]
        assert encrypt(mode, key, data, iv, out=buffer)[1] == tag
        assert buffer.tobytes() == expected
        assert decrypt(mode, key, buffer, iv, tag).tobytes() == data
        decrypt(mode, key, buffer, iv, tag, out=buffer)
        assert buffer.tobytes() == data


@pytest.mark.parametrize("mode", ["CBC", "CFB", "OFB"])
def test_a_batch_of_chains_runs_a_window_at_a_time(fast_device, mode, monkeypatch):
    monkeypatch.setattr(cpu, "GRAIN_BYTES", 64)
    monkeypatch.setattr("modulon.aes.backends.gpu.SERIAL_BYTES", 64)
    key, rows = key_for(mode), as_array(noise(11 * fit(mode, 203))).reshape(11, -1)
    ivs = as_array(noise(11 * 16)).reshape(11, 16)
    known = [openssl(mode, key, bytes(m), bytes(iv))[0] for m, iv in zip(rows, ivs, strict=True)]
    own_rows, own_ivs = (modulon.to_device(array.copy(), fast_device) for array in (rows, ivs))
    assert bytes(modulon.to_host(encrypt(mode, key, own_rows, own_ivs)[0])) == b"".join(known)
    assert np.array_equal(modulon.to_host(own_ivs), ivs)


@pytest.mark.parametrize("mode", ["ECB", "CBC", "CFB", "CTR", "GCM"])
def test_host_data_streams_through_a_gpu_in_place(gpu, mode):
    key, iv, data = key_for(mode), iv_for(mode), noise(fit(mode, CHUNK_BYTES + 4099))
    expected, tag = openssl(mode, key, data, iv)
    if mode in ("CTR", "GCM"):
        assert encrypt(mode, key, data, iv, device=gpu) == (expected, tag)
    buffer = bytearray(expected)
    decrypt(mode, key, buffer, iv, tag, out=buffer, device=gpu)
    assert buffer == data


@every_mode
def test_gpu_data_can_run_on_the_cpu(gpu, mode):
    key, iv, data = key_for(mode), iv_for(mode), noise(160)
    result, tag = encrypt(mode, key, modulon.to_device(data, gpu), iv, device="cpu")
    assert "cpu" in modulon.last_kernel()
    assert (modulon.to_host(result).tobytes(), tag) == openssl(mode, key, data, iv)


CARRIES = [2**bits - back for bits in (8, 16, 24, 32, 40, 64, 96, 128) for back in (1, 200)]


def test_counter_carries(device):
    key, data = key_for("CTR"), noise(4000 if device == "python" else 20_000)
    for first in CARRIES:
        check_against_openssl("CTR", key, data, first.to_bytes(16), device=device)


def test_cached_counter_carries_and_seeks(design):
    key, data = key_for("CTR", 24), noise(30_000)
    for first in CARRIES:
        expected = openssl("CTR", key, data, first.to_bytes(16))[0]
        for offset in (0, 7, 4096 + 16):
            found = aes.CTR(key).encrypt(
                data[offset:], first.to_bytes(16), offset=offset, device=design
            )
            assert found == expected[offset:]
    assert "cached_ctr" in modulon.last_kernel()


@given(offset=st.integers(0, 2**140), length=st.integers(0, 700), first=st.sampled_from(CARRIES))
def test_ctr_seeks_to_any_byte(device, offset, length, first):
    key, data, skip = key_for("CTR"), noise(length), offset % 16
    later = ((first + offset // 16) % 2**128).to_bytes(16)
    expected = openssl("CTR", key, bytes(skip) + data, later)[0][skip:]
    cipher = aes.CTR(key)
    assert cipher.encrypt(data, first.to_bytes(16), offset=offset, device=device) == expected
    batch = cipher.encrypt([data] * 2, [first.to_bytes(16)] * 2, offset=offset, device=device)
    assert batch == [expected] * 2


def iv_with_first_block(key, j0):
    """The 16-byte IV whose J0 is given: J0 = (IV H + lengths) H."""
    h = reference.encrypt_block(reference.expand_key(key), bytes(16))
    inverse = reference.gf_power(h, 2**128 - 2)
    inner = reference.xor(reference.gf_multiply(j0, inverse), reference.length_block(0, 16))
    return reference.gf_multiply(inner, inverse)


@pytest.mark.parametrize("back", [1, 2, 100])
def test_gcm_counter_wraps_in_32_bits(device, back, monkeypatch):
    monkeypatch.setattr(cpu, "GRAIN_BYTES", 1024)
    key = key_for("GCM")
    iv = iv_with_first_block(key, b"\xff" * 12 + (2**32 - back).to_bytes(4))
    for length in (700, 3000):
        check_against_openssl("GCM", key, noise(length), iv, device=device)


def test_long_gcm_counter_wraps_in_32_bits(design):
    key = key_for("GCM")
    iv = iv_with_first_block(key, b"\xff" * 12 + (2**32 - 300).to_bytes(4))
    check_against_openssl("GCM", key, noise(20_000), iv, device=design)


@given(data=st.binary(max_size=600), aad=st.binary(max_size=600), iv=st.binary(min_size=1))
def test_gcm_matches_reference(fast_device, data, aad, iv):
    key = key_for("GCM", 24)
    ciphertext, tag = reference.gcm_encrypt(reference.expand_key(key), data, iv, aad)
    assert aes.GCM(key).encrypt(data, iv, aad, device=fast_device) == (ciphertext, tag)
    assert aes.GCM(key).decrypt(ciphertext, iv, tag, aad, device=fast_device) == data


def test_long_associated_data_on_the_device(fast_device):
    key, iv, aad = key_for("GCM"), iv_for("GCM"), noise(1_200_001)
    found = aes.GCM(key).encrypt(
        b"abc", iv, modulon.to_device(aad, fast_device), device=fast_device
    )
    assert found == openssl("GCM", key, b"abc", iv, aad)


def check_sectors(device, size, length, first):
    key, data = key_for("XTS"), noise(length)
    expected = b"".join(
        openssl("XTS", key, data[start : start + size], (first + i).to_bytes(16, "little"))[0]
        for i, start in enumerate(range(0, length, size))
    )
    assert aes.XTS(key).encrypt(data, first, sector_size=size, device=device) == expected
    buffer = modulon.to_device(as_array(expected), device)
    aes.XTS(key).decrypt(buffer, first, sector_size=size, out=buffer, device=device)
    assert modulon.to_host(buffer).tobytes() == data


@pytest.mark.parametrize("size", [16, 25, 512, 520, 4096])
def test_xts_sectors(device, size):
    for length in (0, size, 3 * size + 16, 5 * size):
        check_sectors(device, size, length, 2**64 - 2)


@pytest.mark.parametrize("size", [16, 512, 4096, 6000, 300_007])
def test_many_xts_sectors_on_both_gpu_designs(design, size):
    check_sectors(design, size, max(2, 40_000 // size) * size, 2**32 - 5)


def test_longest_xts_unit_with_a_tail(fast_device):
    data = noise(2**24 - 1)
    check_against_openssl("XTS", key_for("XTS"), data, iv_for("XTS"), device=fast_device)


@pytest.mark.parametrize("mode", ["ECB", "CBC"])
def test_padding(device, mode):
    key, iv = key_for(mode), iv_for(mode)
    for length in (0, 1, 15, 16, 17, 100):
        data, count = noise(length), 16 - length % 16
        expected = openssl(mode, key, data + bytes([count]) * count, iv)[0]
        assert encrypt(mode, key, data, iv, padding=True, device=device)[0] == expected
        assert decrypt(mode, key, expected, iv, None, padding=True, device=device) == data
        resident = modulon.to_device(as_array(data), device)
        padded = encrypt(mode, key, resident, iv, padding=True, device=device)[0]
        assert modulon.to_host(padded).tobytes() == expected
        text = decrypt(mode, key, padded, iv, None, padding=True, out=padded, device=device)
        assert modulon.to_host(text).tobytes() == data


@pytest.mark.parametrize("ending", [b"\0", b"\x11", b"\x01\x02", b"\x0f" + b"\x10" * 15])
def test_bad_padding_is_refused(ending):
    cipher = aes.ECB(bytes(16))
    with pytest.raises(ValueError, match="padding is not valid"):
        cipher.decrypt(cipher.encrypt(ending.rjust(16, b"\x11")), padding=True)
