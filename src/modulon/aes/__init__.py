"""AES in every common mode, on buffers, arrays and files, on any device.

>>> from modulon import aes
>>> key, iv = bytes(range(32)), bytes(12)
>>> ciphertext, tag = aes.GCM(key).encrypt(b"attack at dawn", iv)
>>> aes.GCM(key).decrypt(ciphertext, iv, tag)
b'attack at dawn'
"""

from modulon.aes.formats.encrypted_files import (
    decrypt_array,
    decrypt_file,
    encrypt_array,
    encrypt_file,
)
from modulon.aes.formats.keyset import Keyset
from modulon.aes.formats.openssl import OpenSSL
from modulon.aes.modes.gcm import GCM
from modulon.aes.modes.keystream import Keystream
from modulon.aes.modes.unauthenticated import CBC, CFB, CTR, ECB, OFB
from modulon.aes.modes.xts import XTS

__all__ = [
    "CBC",
    "CFB",
    "CTR",
    "ECB",
    "GCM",
    "OFB",
    "XTS",
    "Keyset",
    "Keystream",
    "OpenSSL",
    "decrypt_array",
    "decrypt_file",
    "encrypt_array",
    "encrypt_file",
]
