"""Messages past 2^31 and 2^32 bytes. The test needs a little over 4 GiB of memory."""

import os

import numpy as np
import pytest
from aes_support import key_for, openssl
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

import modulon
from modulon import aes
from modulon.device import cpu, registry

SIZE = 2**32 + 8192


@pytest.fixture(params=["cpu", "cuda", "hip"])
def zeros(request):
    device = request.param
    if isinstance(registry.find(device), str):
        pytest.skip(f"no {device} device")
    if device == "cpu":
        if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12 << 30:
            pytest.skip("needs a machine with 12 GiB")
        if cpu.isa_of("aes.ctr") == "portable":
            pytest.skip("needs AES instructions")
        return np.zeros(SIZE, np.uint8)
    gpu = registry.get(device)
    if gpu.free_bytes() < SIZE + 2**30:
        pytest.skip("needs 5 GiB on the GPU")
    return gpu.cupy.zeros(SIZE, np.uint8)


def tail(array, size=4096):
    return modulon.to_host(array[-size:]).tobytes()


def test_past_two_and_four_gibibytes(zeros):
    cipher, iv, half = aes.GCM(bytes(16)), bytes(12), zeros[: 2**31]
    tag = cipher.encrypt(half, iv, out=half)[1]
    assert tag.hex() == "84df4a24992dad0859d8790a7ff7302b"
    cipher.decrypt(half, iv, tag, out=half)

    peer = Cipher(algorithms.AES(bytes(16)), modes.GCM(iv)).encryptor()
    piece, scratch = bytes(2**20), bytearray(2**20 + 16)
    for _ in range(SIZE >> 20):
        peer.update_into(piece, scratch)
    ending = peer.update(bytes(SIZE % 2**20)) + peer.finalize()
    assert cipher.encrypt(zeros, iv, out=zeros)[1] == peer.tag
    assert tail(zeros, len(ending)) == ending
    aes.CTR(bytes(16)).decrypt(zeros, iv + (2).to_bytes(4), out=zeros)
    assert not zeros.view(np.uint64).any()

    key, last_sector = key_for("XTS"), (SIZE // 4096 - 1).to_bytes(16, "little")
    aes.XTS(key).encrypt(zeros, 0, sector_size=4096, out=zeros)
    assert tail(zeros) == openssl("XTS", key, bytes(4096), last_sector)[0]
    before = tail(zeros, 4096 + 16)
    aes.CBC(key).decrypt(zeros, bytes(16), out=zeros)
    assert openssl("CBC", key, tail(zeros), before[:16])[0] == before[16:]
    before = tail(zeros)
    aes.ECB(key).encrypt(zeros, out=zeros)
    assert tail(zeros) == openssl("ECB", key, before, None)[0]
