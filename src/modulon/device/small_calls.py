"""The one test of whether a call may go straight to a CPU kernel.

The general path, which serves other libraries' arrays, other devices and streaming, takes several
times as long as the kernel of a small call. A call that fails the test takes that path, and so do
all mistakes, since only that path explains them.
"""

import numpy as np

# Longer data is worth sharing among threads, and makes the general path's cost unimportant.
MAX_BYTES = 1 << 20
_PLAIN_TYPES = "bBhHiIlLqQefdFD"


def size_of(data: object, device: object, out: object = None) -> int:
    """The bytes of `data` if the call is small and plain, or else 0.

    A plain call runs on the CPU, and its data is bytes or an aligned, contiguous NumPy array of
    numbers. Its `out`, if it has one, is as plain, writable and of the same size, and either is
    `data` or does not overlap it.
    """
    if device is not None and not (type(device) is str and device in ("cpu", "auto")):
        return 0
    if type(data) is np.ndarray:
        flags = data.flags
        if not (flags.c_contiguous and flags.aligned and data.dtype.char in _PLAIN_TYPES):
            return 0
        size = data.nbytes
    elif type(data) is bytes or type(data) is bytearray:
        size = len(data)
    else:
        return 0
    if size > MAX_BYTES:
        return 0
    if out is None:
        return size
    if not (type(out) is bytearray or (type(out) is np.ndarray and out.flags.writeable)):
        return 0
    if out is data:
        return size
    apart = size_of(out, None) == size and (
        type(data) is bytes or not np.may_share_memory(data, out)
    )
    return size if apart else 0
