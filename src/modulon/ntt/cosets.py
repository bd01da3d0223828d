"""A trace's low-degree extension, one coset at a time, so that it is never all in memory."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from modulon.device import arrays
from modulon.device.array_types import Array
from modulon.device.base import Device
from modulon.errors import InputError
from modulon.field import prime_fields
from modulon.ntt import engine


class Cosets:
    """The extension of an (n, w) trace over Goldilocks. The keywords are those of `ntt.extend`.

    `trace` is contiguous, range-checked, of type uint64 and in the memory of `device`. It is not
    changed or kept. This holds two arrays of its size, and a third while it transforms more than
    2**20 rows (2**18 on a GPU with little shared memory). It is not safe to share between threads.
    """

    def __init__(
        self,
        trace: Array,
        blowup: int,
        device: Device,
        *,
        offset: int | None = None,
        convention: str = "winterfell",
    ) -> None:
        self._field = prime_fields.get(prime_fields.GOLDILOCKS, convention)
        self._device = device
        self._size, self._width = int(trace.shape[0]), int(trace.shape[1])
        self._field.require_size(self._size, "the number of rows")
        self._blowup = self._field.require_blowup(self._size, blowup)
        self._offset = self._field.coset_offset(offset)
        shape = 1, self._size, self._width
        self._coefficients = arrays.empty(device, shape, np.uint64)
        engine.transform(
            device, self._field, trace.reshape(shape), self._coefficients, inverse=True
        )
        self._values = arrays.empty(device, shape, np.uint64)

    def evaluate(self, k: int) -> tuple[Array, int, int]:
        """Extended rows k, k + blowup, ..., and the array's row and column strides in elements.

        The next call of `evaluate` or `rows` overwrites the array.
        """
        field = self._field
        shift = pow(field.root(self._size * self._blowup), k, field.p) * self._offset % field.p
        engine.transform(self._device, field, self._coefficients, self._values, offset=shift)
        return self._values[0], self._width, 1

    def rows(self, indices: Sequence[int] | NDArray[np.integer]) -> NDArray[np.uint64]:
        """These rows of the extension, on the host. Only the cosets that hold one are evaluated."""
        wanted = np.asarray(indices, np.int64)
        total = self._size * self._blowup
        if (outside := wanted[(wanted < 0) | (wanted >= total)]).size:
            raise InputError(f"there is no row {outside[0]} in an extension of {total} rows")
        places, cosets = np.divmod(wanted, self._blowup)
        found = np.empty((len(wanted), self._width), np.uint64)
        for k in np.unique(cosets).tolist():
            values, chosen = self.evaluate(k)[0], cosets == k
            found[chosen] = engine.kernels_for(self._device).take_rows(values, places[chosen])
        return found
