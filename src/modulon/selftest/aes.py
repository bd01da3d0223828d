"""Known answers for AES: the standards' own examples, and digests of OpenSSL's longer outputs."""

import hashlib
from collections.abc import Callable
from functools import partial

import numpy as np

from modulon import aes
from modulon.aes.backends.gpu import GpuBackend
from modulon.aes.backends.key import Key
from modulon.aes.backends.protocol import Job, as_row
from modulon.device.arrays import to_device, to_host
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.errors import VerificationError
from modulon.selftest import WrongAnswerError, expect

KEY = bytes(range(64))
IV = bytes.fromhex("f0f1f2f3f4f5f6f7ffffffffffffff01")  # carries out of 64 bits after 255 blocks
SHORT_BYTES = 4096 + 48
LONG_BYTES = (4 << 20) + 4096 + 48
"""This is enough for the kernels that serve only long messages."""

# FIPS 197, appendix C: the block 00112233...ff under the keys 000102...
FIPS_197 = {
    16: "69c4e0d86a7b0430d8cdb78070b4c55a",
    24: "dda97ca4864cdfe06eaf70a0ec0d7191",
    32: "8ea2b7ca516745bfeafc49904b496089",
}
# SHA-256 of the ciphertext of `message`, and GCM's tag after it, as the tests get from OpenSSL.
DIGESTS = {
    ("ECB", SHORT_BYTES): "ff067a37348cbf02f940f580ff2e7afb",
    ("CBC", SHORT_BYTES): "3d8a0d19520723a6cbf3dc618e973468",
    ("CFB", SHORT_BYTES): "dc4555b5787f2d6fe070ec803691e865",
    ("OFB", SHORT_BYTES): "9ff0b2e110127ae6641aebb7eb34ea3e",
    ("CTR", SHORT_BYTES): "97fb7c6a82027d15c92865d6bf5d29be",
    ("CTR", LONG_BYTES): "248d9dc7b9692443e8904c24ff4affff",
    ("XTS", SHORT_BYTES): "e5dcca49f01f8990040649b9c8b11872",
    ("XTS", LONG_BYTES): "1927c4d122e692541a139e07f4427715",
    ("GCM", SHORT_BYTES): "471fe02ebe664c933aa7f51a578f496c",
    ("GCM", LONG_BYTES): "2511a83473099c50335f35e24d07c8c2",
}
INTEGERS = (12569325558510663371, 14664670668929690809, 6930552686259917835)


def message(mode: str, size: int) -> bytes:
    """Return a fixed message, which ends inside a block if the mode allows that."""
    return hashlib.shake_128(b"modulon").digest(size if mode in ("ECB", "CBC") else size - 3)


def key_for(mode: str) -> bytes:
    return KEY if mode == "XTS" else KEY[:32]


def _designs(device: Device) -> tuple[bool, ...]:
    return (True, False) if device.kind == "cuda" else (True,)  # only CUDA has tables


def _block_cipher(device: Device) -> None:
    block = bytes(range(0, 256, 17))
    for size, known in FIPS_197.items():
        for bitsliced in _designs(device):
            cipher = aes.ECB(KEY[:size], bitsliced=bitsliced)
            expect("a ciphertext", cipher.encrypt(block, device=device).hex(), known)
            expect("a plaintext", cipher.decrypt(bytes.fromhex(known), device=device), block)


def _mode(mode: str, device: Device) -> None:
    is_slow = device.kind == "python" or (isinstance(device, Gpu) and device.target.on_cpu)
    for (name, size), known in DIGESTS.items():
        if name != mode or (size == LONG_BYTES and is_slow):
            continue
        data, arguments = message(mode, size), () if mode == "ECB" else (IV,)
        for bitsliced in _designs(device):
            cipher = getattr(aes, mode)(key_for(mode), bitsliced=bitsliced)
            result = cipher.encrypt(data, *arguments, device=device)
            ciphertext, *tag = result if mode == "GCM" else (result,)
            digest = hashlib.sha256(b"".join([ciphertext, *tag])).hexdigest()
            expect(f"the digest of {size} bytes", digest[:32], known)
            plaintext = cipher.decrypt(ciphertext, *arguments, *tag, device=device)
            expect(f"the round trip of {size} bytes", plaintext == data, True)


def _cached_counter(device: Device) -> None:
    """Check the kernel for long messages on a short one, which even a simulator can run."""
    if not isinstance(device, Gpu):
        return
    row = device.upload(as_row(message("CTR", SHORT_BYTES)))
    GpuBackend(device).cached_ctr(Job(device, Key(key_for("CTR")), row, row), as_row(IV), 0)
    digest = hashlib.sha256(device.download(row).data).hexdigest()
    expect("the digest", digest[:32], DIGESTS["CTR", SHORT_BYTES])


def _batch(device: Device) -> None:
    """Check test case 2 of GCM's specification, twice over."""
    cipher, ivs = aes.GCM(bytes(16)), np.zeros((2, 12), np.uint8)
    texts, tags = cipher.encrypt(to_device(np.zeros((2, 16), np.uint8), device), ivs, device=device)
    expect("the tags", bytes(to_host(tags)).hex(), "ab6e47d42cec13bdf53a67b21257bddf" * 2)
    plaintext = cipher.decrypt(texts, ivs, tags, device=device)
    expect("the plaintext", bytes(to_host(plaintext)), bytes(32))


def _forgery(device: Device) -> None:
    cipher = aes.GCM(KEY[:16])
    ciphertext, tag = cipher.encrypt(bytes(40), IV[:12], device=device)
    try:
        cipher.decrypt(ciphertext[:-1] + bytes([ciphertext[-1] ^ 1]), IV[:12], tag, device=device)
    except VerificationError:
        return
    raise WrongAnswerError("a changed ciphertext was accepted")


def _integers_and_padding(device: Device) -> None:
    drawn = np.empty(len(INTEGERS), np.uint64)
    aes.Keystream(KEY[:32], IV).integers(2**64 - 59, out=drawn, device=device)
    expect("the keystream's integers", tuple(drawn.tolist()), INTEGERS)
    cipher = aes.ECB(KEY[:16])
    padded = cipher.encrypt(to_device(b"abc", device), padding=True, device=device)
    block = bytes(to_host(cipher.decrypt(padded, device=device)))
    expect("a padded block", block, b"abc" + b"\r" * 13)


CHECKS: dict[str, Callable[[Device], None]] = {
    "the block cipher": _block_cipher,
    **{mode: partial(_mode, mode) for mode, _ in DIGESTS},
    "CTR with cached rounds": _cached_counter,
    "a GCM batch": _batch,
    "GCM refuses a forgery": _forgery,
    "integers and padding": _integers_and_padding,
}
