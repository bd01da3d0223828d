"""The commonest call, one short message in host memory, goes straight to its CPU kernel.

Batches, devices and streaming cost three times a short call's own work to arrange. Each function
here returns None for any other call, mistakes included: the general path does or explains those.
"""

import hmac

import numpy as np

from modulon.aes.backends.cpu import GRAIN_BYTES
from modulon.aes.backends.key import Key
from modulon.aes.backends.protocol import (
    FIRST_COUNT,
    USUAL_IV_BYTES,
    WHOLE_BLOCK_MODES,
    Action,
    Mode,
)
from modulon.aes.reference import BLOCK
from modulon.device import cpu, small_calls
from modulon.device.array_types import ResultArray

# A smaller result is cheaper to copy into a bytes object than to write in place.
IN_PLACE_BYTES = 1 << 15
# An enum's members are slow to look up.
_ENCRYPT, _DECRYPT = Action.ENCRYPT, Action.DECRYPT
_THREADED_MODES = frozenset({Mode.ECB, Mode.CTR})  # threads can share one message


def _target(data: object, out: object, device: object) -> tuple[ResultArray, int]:
    """Return the memory to fill and its size, which is 0 unless the call is short and plain."""
    size = small_calls.size_of(data, device, out)
    if out is not None or not size:
        return out, size
    if type(data) is np.ndarray:
        return np.empty(data.shape, data.dtype), size
    return (bytearray(size), size) if size < IN_PLACE_BYTES else (None, 0)


def _result(target: ResultArray, out: object) -> ResultArray:
    return bytes(target) if out is None and type(target) is bytearray else target


def crypt(
    key: Key, mode: Mode, data: object, iv: object, out: object, device: object, decrypt: bool
) -> ResultArray:
    """Run a mode of SP 800-38A. ECB ignores its IV, and CTR must be asked to encrypt.

    One block takes so little time that calling `_target` and `_result` would add a twentieth.
    """
    size = small_calls.size_of(data, device, out)
    if not (size and type(iv) is bytes and len(iv) == BLOCK):
        return None
    if out is None and type(data) is np.ndarray:
        out = np.empty(data.shape, data.dtype)
    if (size % BLOCK and mode in WHOLE_BLOCK_MODES) or (out is None and size >= IN_PLACE_BYTES):
        return None
    target: ResultArray = bytearray(size) if out is None else out
    kernel = "aes.short_decrypt" if decrypt else "aes.short_encrypt"
    grain, schedule = GRAIN_BYTES if mode in _THREADED_MODES else size, key.schedule()
    cpu.launch(
        kernel, size, grain=grain, key=schedule, target=target, source=data, iv=iv, mode=mode
    )
    return bytes(target) if out is None else out


def xts(
    keys: tuple[Key, Key], data: object, iv: object, out: object, device: object, inverse: bool
) -> ResultArray:
    target, size = _target(data, out, device)
    if type(iv) is int and iv >> 128 == 0:
        iv = iv.to_bytes(BLOCK, "little")
    if not (size >= BLOCK and type(iv) is bytes and len(iv) == BLOCK):
        return None
    cpu.launch(
        "aes.short_xts",
        size,
        grain=size,
        key=keys[0].schedule(),
        target=target,
        source=data,
        tweak_key=keys[1].schedule(),
        tweak=iv,
        inverse=inverse,
    )
    return _result(target, out)


def gcm_encrypt(
    key: Key, data: object, iv: object, aad: object, out: object, device: object
) -> tuple[ResultArray, bytes] | None:
    """Return the ciphertext and its full tag."""
    target, size = _target(data, out, device)
    tag = _gcm(key, target, data, size, iv, aad, _ENCRYPT)
    return (_result(target, out), bytes(tag)) if tag else None


def gcm_decrypt(
    key: Key, data: object, iv: object, tag: object, aad: object, out: object, device: object
) -> ResultArray:
    """Return the plaintext, given a full tag. A wrong one gives None, and leaves zeros in `out`."""
    target, size = _target(data, out, device)
    if not (size and type(tag) is bytes and len(tag) == BLOCK) or out is data:
        return None
    authentic, computed = False, bytearray(BLOCK)
    try:
        if not (computed := _gcm(key, target, data, size, iv, aad, _DECRYPT)):
            return None
        authentic = hmac.compare_digest(computed, tag)
    finally:
        if computed and not authentic:
            for secret in (target, computed):
                np.frombuffer(secret, np.uint8).fill(0)
    return _result(target, out) if authentic else None


def _gcm(
    key: Key, target: object, data: object, size: int, iv: object, aad: object, action: Action
) -> bytearray:
    """Return the tag. For a call that the kernel cannot take, do nothing and return no bytes."""
    if not (size and type(iv) is bytes and len(iv) == USUAL_IV_BYTES):
        return bytearray()
    if type(aad) is not bytes or len(aad) > small_calls.MAX_BYTES:
        return bytearray()
    tag = bytearray(iv + FIRST_COUNT)
    cpu.launch(
        "aes.short_gcm",
        size,
        grain=size,
        key=key.schedule(),
        target=target,
        source=data,
        aad=aad,
        aad_length=len(aad),
        tag=tag,
        action=action,
    )
    return tag
