"""OpenSSL, through ``cryptography``, as a second oracle for AES; and one way to call every mode."""

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from modulon import aes

try:
    from cryptography.hazmat.decrepit.ciphers.modes import CFB, OFB
except ImportError:
    from cryptography.hazmat.primitives.ciphers.modes import CFB, OFB

MODES = ("ECB", "CBC", "CFB", "OFB", "CTR", "XTS", "GCM")
_OPENSSL = {"CBC": modes.CBC, "CFB": CFB, "OFB": OFB, "CTR": modes.CTR}
_OPENSSL |= {"ECB": lambda iv: modes.ECB(), "XTS": modes.XTS, "GCM": modes.GCM}


def noise(size, seed=0):
    return np.random.default_rng([size, seed]).bytes(size)


def as_array(data):
    return np.frombuffer(data, np.uint8).copy()


def key_for(mode, size=16):
    return noise(2 * (32 if size == 24 else size) if mode == "XTS" else size, seed=1)


def iv_for(mode, seed=2):
    return noise(12 if mode == "GCM" else 16, seed)


def fit(mode, length):
    """The nearest length that `mode` takes."""
    if mode in ("ECB", "CBC"):
        return length - length % 16
    return max(length, 16) if mode == "XTS" else length


def openssl(mode, key, data, iv, aad=b""):
    """The ciphertext, and GCM's tag or None."""
    encryptor = Cipher(algorithms.AES(key), _OPENSSL[mode](iv)).encryptor()
    if aad:
        encryptor.authenticate_additional_data(aad)
    ciphertext = encryptor.update(data) + encryptor.finalize()
    return ciphertext, encryptor.tag if mode == "GCM" else None


def encrypt(mode, key, data, iv, **options):
    """The ciphertext, and GCM's tag or None."""
    arguments = () if mode == "ECB" else (iv,)
    result = getattr(aes, mode)(key).encrypt(data, *arguments, **options)
    return result if mode == "GCM" else (result, None)


def decrypt(mode, key, data, iv, tag, **options):
    arguments = {"ECB": (), "GCM": (iv, tag)}.get(mode, (iv,))
    return getattr(aes, mode)(key).decrypt(data, *arguments, **options)


def check_against_openssl(mode, key, data, iv, **options):
    expected, tag = openssl(mode, key, data, iv)
    assert encrypt(mode, key, data, iv, **options) == (expected, tag), len(data)
    assert decrypt(mode, key, expected, iv, tag, **options) == data, len(data)
