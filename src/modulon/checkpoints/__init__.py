"""Encrypted checkpoints: safetensors files inside Tink streams, alone or in folders."""

from modulon.checkpoints.folders import EncryptedFolder, decrypt_folder, encrypt_folder
from modulon.checkpoints.loading import TensorSlice, load, load_file, safe_open
from modulon.checkpoints.reencryption import reencrypt_folder
from modulon.checkpoints.saving import save, save_file
from modulon.checkpoints.shards import load_folder, save_folder

__all__ = [
    "EncryptedFolder",
    "TensorSlice",
    "decrypt_folder",
    "encrypt_folder",
    "load",
    "load_file",
    "load_folder",
    "reencrypt_folder",
    "safe_open",
    "save",
    "save_file",
    "save_folder",
]
