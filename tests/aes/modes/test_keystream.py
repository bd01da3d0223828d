import numpy as np
import pytest
from aes_support import iv_for, key_for, openssl
from hypothesis import given
from hypothesis import strategies as st

import modulon
from modulon import aes

KEY, IV = key_for("CTR"), iv_for("CTR")
STREAM = openssl("CTR", KEY, bytes(50_000), IV)[0]


def scaled(first_block, count, modulus):
    blocks = (STREAM[16 * i : 16 * i + 16] for i in range(first_block, first_block + count))
    return [int.from_bytes(block, "little") * modulus >> 128 for block in blocks]


@given(start=st.integers(0, 5000), sizes=st.lists(st.integers(0, 300), max_size=3))
def test_bytes_follow_on(device, start, sizes):
    stream = aes.Keystream(KEY, IV)
    stream.seek(start)
    drawn = b"".join(modulon.to_host(stream.bytes(n, device=device)).tobytes() for n in sizes)
    assert drawn == STREAM[start : start + sum(sizes)]
    assert stream.tell() == start + sum(sizes)


@pytest.mark.parametrize("modulus", [1, 2, 1000, 2**32, 2**64 - 2**32 + 1, 2**64 - 1, 2**64])
def test_integers(device, modulus):
    stream = aes.Keystream(KEY, IV)
    stream.seek(17)
    drawn = modulon.to_host(stream.integers(modulus, (3, 100), device=device))
    assert (drawn.shape, drawn.dtype) == ((3, 100), np.uint64)
    assert drawn.ravel().tolist() == scaled(2, 300, modulus)
    assert stream.tell() == 16 * 302


def test_long_draws_on_both_gpu_designs(design):
    stream = aes.Keystream(KEY, IV)
    assert modulon.to_host(stream.integers(97, 3000, device=design)).tolist() == scaled(0, 3000, 97)
    for start in (5, 32):
        stream.seek(start)
        drawn = modulon.to_host(stream.bytes(40_000, device=design))
        assert drawn.tobytes() == STREAM[start : start + 40_000]


def test_out_may_be_elsewhere(device):
    buffer, integers = bytearray(40), np.zeros(5, np.uint64)
    assert aes.Keystream(KEY, IV).bytes(out=buffer, device=device) == STREAM[:40]
    aes.Keystream(KEY, IV).integers(10**6, out=integers, device=device)
    assert integers.tolist() == scaled(0, 5, 10**6)


def test_bad_arguments():
    stream = aes.Keystream(KEY)
    for modulus in (0, -1, 2**64 + 1):
        with pytest.raises(ValueError, match="modulus"):
            stream.integers(modulus, 1)
    with pytest.raises(TypeError, match="modulus"):
        stream.integers(1e6, 1)
    with pytest.raises(ValueError, match="size"):
        stream.bytes(-1)
    with pytest.raises(ValueError, match="position"):
        stream.seek(-1)
    with pytest.raises(TypeError, match="uint64"):
        stream.integers(5, out=np.zeros(3, np.int32))
    assert stream.tell() == 0
