"""What every mode shares: its key, and the end of that key's life."""

from typing import Any, Self

from modulon.aes.backends.protocol import Engine
from modulon.aes.key import Key
from modulon.aes.modes.routing import engine_for
from modulon.device.base import Device


class Cipher:
    def __init__(self, key: Any, *, bitsliced: bool = True) -> None:
        """Take a key of 16, 24 or 32 bytes.

        ``bitsliced=False`` asks for CUDA's faster kernels, whose table lookups depend on the key.
        """
        self._key = Key(key)
        self._bitsliced = bitsliced

    def _engine(self, device: Device, secret_counters: bool = False) -> Engine:
        self._key.check()
        return engine_for(self._key, device, self._bitsliced, secret_counters)

    def wipe(self) -> None:
        """Zero the round keys now. The end of a ``with`` block, or of the object, does so too."""
        self._key.wipe()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.wipe()

    def __repr__(self) -> str:
        return f"<AES-{8 * self._key.size}-{type(self).__name__}>"
