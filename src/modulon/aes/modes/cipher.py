"""What every mode shares: its key, and the wiping of that key."""

from typing import Self

from modulon.aes.backends.key import Key, Secret


class Cipher:
    def __init__(self, key: Secret, *, bitsliced: bool = True) -> None:
        self._key = Key(key, bitsliced)

    def wipe(self) -> None:
        """Zero the round keys now. The end of a ``with`` block, or of the object, does so too."""
        self._key.wipe()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.wipe()

    def __repr__(self) -> str:
        return f"<AES-{8 * self._key.size}-{type(self).__name__}>"
