"""The commonest call, one short message in host memory, goes straight to its CPU kernel.

Batches, devices and streaming cost three times a short call's own work to arrange. Each function
here returns None for any other call, mistakes included: the general path does or explains those.
"""

import hmac
from typing import Any

import numpy as np

from modulon.aes.backends.cpu import GRAIN_BYTES
from modulon.aes.backends.protocol import FIRST_COUNT, USUAL_IV_BYTES, Action, Chain
from modulon.aes.key import Key
from modulon.aes.modes.operands import IN_PLACE_BYTES
from modulon.aes.reference import BLOCK
from modulon.device import cpu

# Longer messages are worth sharing among threads.
MAX_BYTES = 2 * GRAIN_BYTES
_PLAIN_TYPES = "bBhHiIlLqQefdFD"


def _size(data: Any) -> int:
    """The bytes in a plain buffer, or 0 for anything else."""
    kind = type(data)
    if kind is bytes or kind is bytearray:
        return len(data)
    if kind is np.ndarray and data.flags.c_contiguous and data.dtype.char in _PLAIN_TYPES:
        return data.nbytes  # type: ignore[no-any-return]
    return 0


def _target(data: Any, out: Any, device: object) -> tuple[Any, int]:
    """What to fill and its size, which is 0 if the call does not suit."""
    size = _size(data)
    if not 0 < size <= MAX_BYTES or device not in (None, "cpu"):
        return None, 0
    if out is None:
        if type(data) is np.ndarray:
            return np.empty(data.shape, data.dtype), size
        return (bytearray(size), size) if size < IN_PLACE_BYTES else (None, 0)
    writable = type(out) is bytearray or (type(out) is np.ndarray and out.flags.writeable)
    if not writable or _size(out) != size:
        return None, 0
    if out is data or type(data) is bytes or not np.may_share_memory(data, out):
        return out, size
    return None, 0


def _result(target: Any, out: Any) -> Any:
    return bytes(target) if out is None and type(target) is bytearray else target


def _is_bytes(value: object, size: int) -> bool:
    return type(value) is bytes and len(value) == size


def ecb(key: Key, data: Any, out: Any, device: object, inverse: bool) -> Any:
    target, size = _target(data, out, device)
    if not size or size % BLOCK:
        return None
    cpu.launch("aes.ecb", size, key.schedule, target, data, False, inverse, grain=GRAIN_BYTES)
    return _result(target, out)


def ctr(key: Key, data: Any, iv: Any, out: Any, device: object) -> Any:
    target, size = _target(data, out, device)
    if not (size and _is_bytes(iv, BLOCK)):
        return None
    data_and_stream = target, data, False, size, iv, 0, False, False
    cpu.launch("aes.ctr", size, key.schedule, *data_and_stream, grain=GRAIN_BYTES)
    return _result(target, out)


def chained(
    key: Key, data: Any, iv: Any, out: Any, device: object, chain: Chain, decrypt: bool
) -> Any:
    target, size = _target(data, out, device)
    cbc = chain is Chain.CBC
    if not (size and _is_bytes(iv, BLOCK)) or (cbc and size % BLOCK):
        return None
    common = key.schedule, target, data
    if decrypt and chain is not Chain.OFB:
        cpu.launch("aes.decrypt_chains", 1, *common, False, size, iv, cbc, grain=1)
    else:
        cpu.launch(
            "aes.encrypt_chains", 1, *common, size, 0, size, bytearray(iv), int(chain), grain=1
        )
    return _result(target, out)


def xts(
    key: Key, tweak_key: Key, data: Any, iv: Any, out: Any, device: object, inverse: bool
) -> Any:
    target, size = _target(data, out, device)
    if type(iv) is int and 0 <= iv < 2**128:
        iv = iv.to_bytes(BLOCK, "little")
    if size < BLOCK or not _is_bytes(iv, BLOCK):
        return None
    tweaks = tweak_key.schedule, iv, False
    cpu.launch("aes.xts", 1, key.schedule, target, data, False, size, *tweaks, inverse, grain=1)
    return _result(target, out)


def seal(key: Key, data: Any, iv: Any, aad: Any, out: Any, device: object) -> Any:
    """GCM's ciphertext and its full tag."""
    target, size = _target(data, out, device)
    if not (size and _suits_gcm(iv, aad)):
        return None
    tag = _gcm(key, target, data, size, iv, aad, Action.ENCRYPT)
    return _result(target, out), bytes(tag)


def unseal(key: Key, data: Any, iv: Any, tag: Any, aad: Any, out: Any, device: object) -> Any:
    """GCM's plaintext, given a full tag. A wrong one gives None, and leaves zeros in `out`."""
    target, size = _target(data, out, device)
    if not (size and _suits_gcm(iv, aad) and _is_bytes(tag, BLOCK)) or out is data:
        return None
    authentic, computed = False, bytearray()
    try:
        computed = _gcm(key, target, data, size, iv, aad, Action.DECRYPT)
        authentic = hmac.compare_digest(computed, tag)
    finally:
        if not authentic:
            for secret in (target, computed):
                np.frombuffer(secret, np.uint8).fill(0)
    return _result(target, out) if authentic else None


def _suits_gcm(iv: object, aad: object) -> bool:
    return _is_bytes(iv, USUAL_IV_BYTES) and type(aad) is bytes and len(aad) <= MAX_BYTES


def _gcm(
    key: Key, target: Any, data: Any, size: int, iv: bytes, aad: bytes, action: Action
) -> bytearray:
    tag, j0 = bytearray(BLOCK), iv + FIRST_COUNT
    arguments = key.schedule, target, data, False, size, 0, 0, j0, aad, len(aad), 0, tag
    cpu.launch("aes.gcm", 1, *arguments, int(action), False, grain=1)
    return tag
