"""AES in every common mode, on buffers, arrays and files, on any device.

Each mode is a class that holds a key. All their methods read these arguments alike:

- `data` is any buffer or array, taken as its bytes in C order. A buffer gives `bytes`. An array
  gives one of the same library, device, shape and type, or uint8 for a type such as bool that
  cannot hold every bit pattern.
- A batch is a list of messages with a list of IVs, or one array with an array of IVs whose leading
  dimensions are the same as its own.
- `out` is a contiguous buffer or array of the result's size in bytes, on the same device as
  `data`. It may be `data` itself. A list of messages takes none.
- `device` is where the work runs. By default that is where `data` is.

Examples
--------
>>> from modulon import aes
>>> key, iv = bytes(range(32)), bytes(12)
>>> ciphertext, tag = aes.GCM(key).encrypt(b"attack at dawn", iv)
>>> aes.GCM(key).decrypt(ciphertext, iv, tag)
b'attack at dawn'
"""

# reference.py has every algorithm in plain Python. The kernels are in kernels/:
#
# | Algorithm | CPU | GPU |
# | --- | --- | --- |
# | the block cipher | cipher.hpp | cipher.cuh |
# | its bitsliced rounds | bitsliced.h, sbox.h | the same files |
# | the modes | modes.hpp, modes.cpp | modes_*.cu, xts_steps.cu |
# | GHASH | ghash.hpp | ghash.cu, ghash_tensor.cu |
# | uniform integers | modes.cpp | uniform_integers.cu |
#
# modes/ checks the arguments, backends/ launches the kernels, and formats/ has the files of Tink
# and OpenSSL.

from modulon.aes.formats.encrypted_files import (
    decrypt_array,
    decrypt_file,
    encrypt_array,
    encrypt_file,
)
from modulon.aes.formats.file_objects import open
from modulon.aes.formats.keyset import KeyInfo, Keyset
from modulon.aes.formats.openssl import OpenSSL
from modulon.aes.formats.reencryption import reencrypt_file, which_key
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
    "KeyInfo",
    "Keyset",
    "Keystream",
    "OpenSSL",
    "decrypt_array",
    "decrypt_file",
    "encrypt_array",
    "encrypt_file",
    "open",
    "reencrypt_file",
    "which_key",
]
