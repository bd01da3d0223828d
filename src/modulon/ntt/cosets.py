"""A trace's low-degree extension, one coset at a time, so that it is never all in memory."""

from collections.abc import Sequence

import numpy as np

from modulon.device import arrays
from modulon.device.array_types import Array, HostArray
from modulon.device.base import Device
from modulon.device.rows import take_rows
from modulon.errors import InputError
from modulon.field.prime_fields import Field
from modulon.ntt.backends import backend_for
from modulon.ntt.plan import Transform


class Cosets:
    """The extension of an (n, w) trace, as `ntt.extend` makes it. Its arguments are checked ones.

    `trace` is contiguous, of the field's type and in the memory of `device`. It is not changed or
    kept. This holds two arrays of its size, and a third while it transforms more than 2**20 rows
    (2**18 on a GPU with little shared memory). It is not safe to share between threads.
    """

    def __init__(
        self, device: Device, field: Field, trace: Array, blowup: int, offset: int
    ) -> None:
        self._backend, self._field = backend_for(device), field
        self._blowup, self._offset, self._n_rows = blowup, offset, len(trace) * blowup
        shape, interpolation = (1, *trace.shape), Transform(field, inverse=True)
        self._coefficients = arrays.empty(device, shape, field.dtype)
        self._backend.transform(interpolation, trace.reshape(shape), self._coefficients)
        self._values = arrays.empty(device, shape, field.dtype)

    def evaluate(self, k: int) -> Array:
        """Return the extended rows k, k + blowup, ..., in an array that the next call reuses."""
        field = self._field
        offset = pow(field.root(self._n_rows), k, field.p) * self._offset % field.p
        self._backend.transform(Transform(field, offset), self._coefficients, self._values)
        return self._values[0]

    def rows(self, indices: Sequence[int]) -> HostArray:
        """Return these rows of the extension, evaluating only the cosets that hold one."""
        wanted = np.asarray(indices, np.int64)
        if (outside := wanted[(wanted < 0) | (wanted >= self._n_rows)]).size:
            raise InputError(f"there is no row {outside[0]} in an extension of {self._n_rows} rows")
        places, cosets = np.divmod(wanted, self._blowup)
        found = np.empty((len(wanted), self._values.shape[2]), self._field.dtype)
        for k in np.unique(cosets).tolist():
            chosen = cosets == k
            found[chosen] = arrays.move(take_rows(self.evaluate(k), places[chosen]), None)
        return found
