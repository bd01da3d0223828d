"""A key with all that is derived from it, in memory that is wiped."""

from typing import NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from modulon.aes import reference
from modulon.device import arrays, cpu, headers, registry
from modulon.device.array_types import Array
from modulon.errors import InputError, InputTypeError

Bytes: TypeAlias = NDArray[np.uint8]
Secret: TypeAlias = bytes | bytearray | memoryview | Bytes
"""What a caller may pass as a key: any buffer of single bytes."""

CONSTANTS = headers.constants("aes/kernels/constants.h")
KEY_SIZES = (16, 24, 32)


def secret_bytes(key: Secret, name: str = "key") -> memoryview:
    """View a caller's secret as bytes, without a copy that could not be wiped."""
    try:
        view = key.data if isinstance(key, np.ndarray) else memoryview(key)
    except (TypeError, ValueError):  # NumPy exports no buffer of some types, such as bfloat16
        raise InputTypeError(f"{name} must be bytes, not {type(key).__name__}") from None
    if view.itemsize != 1:
        raise InputTypeError(f"{name} must be bytes, not an array of {view.itemsize}-byte items")
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


def wipe(array: Array) -> None:
    """Zero an array wherever it lives, and wait until that is done."""
    arrays.clear(array)
    arrays.wait_for(array)


class Key:
    """The round keys of the cipher and of its equivalent inverse, and GHASH's powers of H.

    They are laid out as `Schedule` in kernels/modes.cpp, and serve every device. While `bitsliced`
    is true, no back end may use the key in a kernel that looks up tables.
    """

    _schedule: Bytes | None = None

    def __init__(self, key: Secret, bitsliced: bool = True) -> None:
        secret = secret_bytes(key)
        self.size, self.bitsliced = len(secret), bitsliced
        if self.size not in KEY_SIZES:
            raise InputError(f"the key has {self.size} bytes; AES takes 16, 24 or 32")
        self._schedule = schedule = np.zeros(CONSTANTS["SCHEDULE_BYTES"], np.uint8)
        if registry.has_extension():
            cpu.launch(
                "aes.set_key",
                1,
                grain=1,
                record=False,
                schedule=schedule,
                key=secret,
                key_bytes=self.size,
            )
        else:  # without the extension only the reference can run, and it needs the key alone
            schedule[: self.size] = secret

    def schedule(self) -> Bytes:
        """Return the key's memory, or raise `InputError` if it has been wiped."""
        if self._schedule is None:
            raise InputError("the key has been wiped")
        return self._schedule

    def round_keys(self, inverse: bool) -> Bytes:
        """Return the bytes of a GPU kernel's RoundKeys."""
        size = CONSTANTS["ROUND_KEYS_BYTES"]
        return self.schedule()[inverse * size : (inverse + 1) * size]

    def for_reference(self) -> list[bytes]:
        """Let the reference expand the key for itself. The schedule begins with the key."""
        return reference.expand_key(self.schedule()[: self.size].tobytes())

    def wipe(self) -> None:
        schedule, self._schedule = self._schedule, None
        if schedule is not None:
            schedule.fill(0)

    __del__ = wipe

    def __reduce__(self) -> NoReturn:
        raise InputTypeError("a key cannot be pickled or copied: make a new cipher from its bytes")
