"""The kinds of buffer that go in and come out, and the arguments that are refused."""

import array
import mmap
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from aes_support import MODES, as_array, decrypt, encrypt, iv_for, key_for, noise, openssl

import modulon
from modulon import aes

KEY, IV = key_for("CTR"), iv_for("CTR")


def expected(data):
    return openssl("CTR", KEY, bytes(data), IV)[0]


@pytest.mark.parametrize("size", [48, 100_000])
def test_buffers_give_bytes(size):
    data, mapped = noise(size), mmap.mmap(-1, size)
    mapped.write(data)
    kinds = bytearray(data), memoryview(data), array.array("I", data), mapped, list(data)
    for buffer in (data, *kinds):
        result = aes.CTR(KEY).encrypt(buffer, IV)
        assert type(result) is bytes and result == expected(data)
    assert aes.CTR(KEY).encrypt(memoryview(data)[::2], IV) == expected(data[::2])


@pytest.mark.parametrize("dtype", ["u1", "i8", "f2", ">f4", "c16", "M8[s]"])
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 3)])
def test_arrays_keep_type_and_shape(dtype, shape):
    data = np.ones(shape, dtype)
    result = aes.CTR(KEY).encrypt(data, IV)
    assert (result.dtype, result.shape) == (data.dtype, shape)
    assert result.tobytes() == expected(data.tobytes())


@pytest.mark.parametrize("dtype", ["?", "U2", np.dtype("u1,u4", align=True)])
def test_types_that_cannot_hold_any_bits_give_uint8(dtype):
    data = np.zeros((2, 3), dtype)
    result = aes.CTR(KEY).encrypt(data, IV)
    assert (result.dtype, result.shape) == (np.uint8, (2, 3 * data.itemsize))


def test_strided_arrays_are_read_in_c_order(device):
    data = np.arange(60.0).reshape(6, 10).T[::2]
    assert aes.CTR(KEY).encrypt(data, IV, device=device).tobytes() == expected(data.tobytes())


def test_results_stay_on_the_gpu(gpu):
    data = np.arange(12, dtype=np.float32).reshape(3, 4)
    resident = modulon.to_device(data, gpu)
    result = aes.CTR(KEY).encrypt(resident, IV)
    assert (type(result), result.dtype, result.shape) == (type(resident), data.dtype, data.shape)
    assert modulon.to_host(result).tobytes() == expected(data)


def test_pytorch_tensors(device):
    torch = pytest.importorskip("torch")
    place = "cuda" if device in ("cuda", "hip") else "cpu"
    cipher = aes.GCM(KEY)
    for shape in [(7, 9), (0, 2), ()]:
        weights = torch.randn(shape, device=place).to(torch.bfloat16).requires_grad_()
        raw = bytes(weights.detach().reshape(-1).view(torch.uint8).tolist())
        sealed, tag = cipher.encrypt(weights, IV, device=device)
        assert (sealed.dtype, sealed.shape, sealed.device.type) == (weights.dtype, shape, place)
        assert tag == openssl("GCM", KEY, raw, IV)[1]
        assert cipher.decrypt(sealed, IV, tag, out=sealed, device=device) is sealed
        assert torch.equal(sealed, weights)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("shift", [-16, 5])
def test_out_may_overlap_the_data(device, mode, shift):
    key, iv, data = key_for(mode), iv_for(mode), noise(640)
    buffer = modulon.to_device(as_array(bytes(16) + data + bytes(16)), device)
    source, out = buffer[16:656], buffer[16 + shift : 656 + shift]
    tag = encrypt(mode, key, source, iv, out=out, device=device)[1]
    assert (modulon.to_host(out).tobytes(), tag) == openssl(mode, key, data, iv)
    decrypt(mode, key, out, iv, tag, out=source, device=device)
    assert modulon.to_host(source).tobytes() == data


@pytest.mark.parametrize("mode", MODES)
def test_out_may_be_any_plain_buffer(mode):
    key, iv, data = key_for(mode), iv_for(mode), noise(96)
    known = openssl(mode, key, data, iv)
    frozen, own = np.frombuffer(data, ">u4").reshape(4, 6), bytearray(data)
    for source, out in [(data, bytearray(96)), (frozen, np.empty((2, 6))), (own, own)]:
        result, tag = encrypt(mode, key, source, iv, out=out)
        assert result is out and (bytes(out), tag) == known
    with pytest.raises(ValueError, match="read-only"):
        encrypt(mode, key, frozen, iv, out=frozen)


def test_threads_share_a_cipher(fast_device):
    cipher, iv = aes.GCM(KEY), iv_for("GCM")

    def agrees(size):
        data = noise(size)
        return cipher.encrypt(data, iv, device=fast_device) == openssl("GCM", KEY, data, iv)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, [1, 100, 5000, 40_000, 1_100_000, 1_200_000]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_keeps_the_cipher():
    cipher, data = aes.CTR(KEY), noise(3 << 20)
    known = cipher.encrypt(data, IV)  # starts the threads
    if (child := os.fork()) == 0:
        try:
            os._exit(cipher.encrypt(data, IV) != known)
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_iv_and_aad_may_lie_in_out():
    buffer = as_array(noise(3000))
    known = openssl("GCM", KEY, bytes(buffer), bytes(buffer[:12]), bytes(buffer[20:50]))
    tag = aes.GCM(KEY).encrypt(buffer, buffer[:12], buffer[20:50], out=buffer)[1]
    assert (bytes(buffer), tag) == known


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "key has 15 bytes", lambda: aes.CTR(bytes(15))),
        (TypeError, "key must be bytes", lambda: aes.CTR("0123456789abcdef")),
        (TypeError, "key must be bytes", lambda: aes.CTR(16)),
        (TypeError, "8-byte items", lambda: aes.CTR(np.zeros(4, np.int64))),
        (ValueError, "XTS takes 32 or 64", lambda: aes.XTS(noise(48))),
        (ValueError, "must differ", lambda: aes.XTS(bytes(32))),
        (ValueError, "iv has 12 bytes", lambda: aes.CTR(KEY).encrypt(b"", bytes(12))),
        (TypeError, "iv must be", lambda: aes.CBC(KEY).encrypt(b"", None)),
        (TypeError, "data must be", lambda: aes.CTR(KEY).encrypt("text", IV)),
        (TypeError, "data must be", lambda: aes.CTR(KEY).encrypt(5, IV)),
        (TypeError, "Python objects", lambda: aes.CTR(KEY).encrypt(np.array([None]), IV)),
        (ValueError, "0 to 255", lambda: aes.CTR(KEY).encrypt([1, 256], IV)),
        (ValueError, "offset is -1", lambda: aes.CTR(KEY).encrypt(b"", IV, offset=-1)),
        (ValueError, "nonce has 3", lambda: aes.CTR(KEY).encrypt(b"", bytes(8), nonce=b"abc")),
        (ValueError, "padding=True", lambda: aes.ECB(KEY).encrypt(bytes(17))),
        (ValueError, "multiple of 16", lambda: aes.CBC(KEY).decrypt(bytes(17), IV)),
        (ValueError, "empty", lambda: aes.CBC(KEY).decrypt(b"", IV, padding=True)),
        (ValueError, "iv is empty", lambda: aes.GCM(KEY).encrypt(b"", b"")),
        (ValueError, "tag_size is 11", lambda: aes.GCM(KEY, tag_size=11)),
        (ValueError, "read-only", lambda: aes.CTR(KEY).encrypt(b"a", IV, out=b"b")),
        (ValueError, "out has 2", lambda: aes.CTR(KEY).encrypt(b"a", IV, out=bytearray(2))),
        (ValueError, "contiguous", lambda: aes.ECB(KEY).encrypt(IV, out=np.zeros(32, "u1")[::2])),
        (ValueError, "15 bytes", lambda: aes.XTS(noise(32)).encrypt(bytes(15), 0)),
        (
            ValueError,
            "last sector",
            lambda: aes.XTS(noise(32)).encrypt(KEY + b"x", 0, sector_size=16),
        ),
        (ValueError, "at least 0", lambda: aes.XTS(noise(32)).encrypt(KEY, -1)),
    ],
)
def test_refusals_name_the_cause(error, message, call):
    with pytest.raises(error, match=message):
        call()
