"""The paths of the CPU's kernels that depend on a counter's last byte or a target's address."""

import numpy as np
import pytest
from aes_support import encrypt, fit, iv_for, key_for, noise, openssl

from modulon import aes
from modulon.aes.backends import cpu
from modulon.device import small_calls


@pytest.fixture(autouse=True)
def on_the_cpu(fast_device):
    if fast_device != "cpu":
        pytest.skip("these paths are the CPU's")


@pytest.mark.parametrize("key_bytes", [16, 24, 32])
def test_cached_rounds_from_every_last_byte(key_bytes):
    key, data = key_for("CTR", key_bytes), noise(5 * 4096 + 530)
    cipher = aes.CTR(key)
    for first in range(2**24 - 768, 2**24 - 512):  # the third carry passes through three bytes
        iv = noise(12) + first.to_bytes(4)
        assert cipher.encrypt(data, iv) == openssl("CTR", key, data, iv)[0]


@pytest.mark.parametrize("mode", ["ECB", "CTR", "GCM", "XTS"])
def test_streaming_from_every_place_in_a_cache_line(mode, monkeypatch):
    monkeypatch.setattr(small_calls, "MAX_BYTES", 0)
    monkeypatch.setattr(cpu, "STREAMING_BYTES", 0)
    key, iv = key_for(mode), iv_for(mode)
    for shift in range(64):
        data = noise(fit(mode, 4 * 4096 + 7 * shift * (shift % 2)))
        memory = np.full(len(data) + 192, 0xA5, np.uint8)
        start = 64 + (shift - memory.ctypes.data) % 64
        encrypt(mode, key, data, iv, out=memory[start : start + len(data)])
        expected = b"\xa5" * start + openssl(mode, key, data, iv)[0]
        assert memory.tobytes() == expected.ljust(memory.size, b"\xa5")
