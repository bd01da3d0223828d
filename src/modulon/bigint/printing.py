"""Arrays of integers that print at any length. Python refuses those of over 4,300 digits."""

import sys

import numpy as np

from modulon.bigint.limbs import bit_length
from modulon.device.array_types import HostArray, ResultArray


def _text(item: object) -> str:
    from flint import fmpz

    return str(fmpz(item)) if type(item) is int else repr(item)


class _LongIntegers(np.ndarray):
    def __repr__(self) -> str:
        with np.printoptions(formatter={"object": _text}):
            return repr(np.asarray(self))

    def __str__(self) -> str:
        with np.printoptions(formatter={"object": _text}):
            return str(np.asarray(self))

    def __array_wrap__(
        self, array: HostArray, context: object = None, return_scalar: bool = False
    ) -> ResultArray:
        """A sum is a number and a comparison a plain array, as for NumPy's own class."""
        plain = np.asarray(array)
        if return_scalar:
            return plain[()]
        return plain.view(_LongIntegers) if plain.dtype == object else plain


def printable(integers: HostArray, bits: int) -> HostArray:
    """View an array of Python integers of at most `bits` bits in a class whose repr never fails."""
    limit = 3 * sys.get_int_max_str_digits()  # a digit has over 3 bits
    is_long = 0 < limit < bits and limit < bit_length(integers)
    return integers.view(_LongIntegers) if is_long else integers
