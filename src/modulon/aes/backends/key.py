"""A key with its round keys, in memory that is wiped."""

from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from modulon.aes import reference
from modulon.device import cpu, registry
from modulon.errors import InputError, InputTypeError

KEY_SIZES = (16, 24, 32)
# The layout of Schedule in cpu.cpp: two sets of 60 words and a count of rounds, then powers of H.
_ROUND_KEYS_BYTES = 244
_SCHEDULE_BYTES = 1000


def secret_bytes(key: Any, name: str = "key") -> memoryview:
    """A caller's secret as bytes, without a copy that could not be wiped."""
    try:
        view = memoryview(key)
    except (TypeError, ValueError):  # NumPy exports no buffer of some types, such as bfloat16
        raise InputTypeError(f"{name} must be bytes, not {type(key).__name__}") from None
    if view.itemsize != 1:
        raise InputTypeError(f"{name} must be bytes, not an array of {view.itemsize}-byte items")
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


class Key:
    """The round keys of the cipher and of its equivalent inverse, and GHASH's powers of H."""

    _schedule: NDArray[np.uint8] | None = None

    def __init__(self, key: Any) -> None:
        secret = secret_bytes(key)
        self.size = len(secret)
        if self.size not in KEY_SIZES:
            raise InputError(f"the key has {self.size} bytes; AES takes 16, 24 or 32")
        self._schedule = np.zeros(_SCHEDULE_BYTES, np.uint8)
        if registry.has_extension():
            cpu.launch("aes.set_key", 1, self._schedule, secret, self.size, grain=1, record=False)
        else:  # without the extension only the reference can run, and it needs the key alone
            self._schedule[: self.size] = secret

    @property
    def schedule(self) -> NDArray[np.uint8]:
        if self._schedule is None:
            raise InputError("the key has been wiped")
        return self._schedule

    def check(self) -> None:
        """Refuse a wiped key."""
        _ = self.schedule

    def round_keys(self, inverse: bool) -> NDArray[np.uint8]:
        """The bytes of a kernel's RoundKeys."""
        start = inverse * _ROUND_KEYS_BYTES
        return self.schedule[start : start + _ROUND_KEYS_BYTES]

    def for_reference(self) -> list[bytes]:
        """Round keys that the reference expands for itself: the schedule begins with the key."""
        return reference.expand_key(self.schedule[: self.size].tobytes())

    def wipe(self) -> None:
        schedule, self._schedule = self._schedule, None
        if schedule is not None:
            schedule.fill(0)

    def __del__(self) -> None:
        self.wipe()

    def __reduce__(self) -> NoReturn:
        raise InputTypeError("a key cannot be pickled or copied: make a new cipher from its bytes")
