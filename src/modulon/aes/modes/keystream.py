"""CTR's keystream as a seekable source of random bytes and integers."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from modulon.aes.backends import backend_for
from modulon.aes.backends.key import Secret
from modulon.aes.backends.protocol import Counters, Job, as_row, blocks_in
from modulon.aes.modes.cipher import Cipher
from modulon.aes.modes.operands import Data, shape_of, sized_bytes
from modulon.aes.reference import BLOCK
from modulon.arguments import whole_number
from modulon.device import arrays, registry
from modulon.device.array_types import Array, OutArray, ResultArray
from modulon.device.arrays import Call
from modulon.device.base import Device, DeviceName
from modulon.device.pipeline import CHUNK_BYTES
from modulon.device.streaming import is_ready
from modulon.errors import InputTypeError

MAX_MODULUS = 2**64
_ZERO_BLOCK = bytes(BLOCK)

Shape: TypeAlias = int | Sequence[int]
Fill: TypeAlias = Callable[[Device, Array, int], None]
"""A function of a device, a flat array on it, and the index of the first item."""


class Keystream(Cipher):
    """The bytes that `CTR` would XOR with a message, as a seekable source of random values.

    Equal keys and IVs give equal streams, on every device. Each draw takes either a `shape`, for a
    new array on `device` (by default the CPU), or an `out` to fill, which may live anywhere.

    Parameters
    ----------
    key : bytes-like
        16, 24 or 32 bytes.
    iv : bytes-like
        The first counter block, of 16 bytes.
    bitsliced : bool
        False asks for CUDA's faster kernels, whose table lookups depend on the key.

    Examples
    --------
    >>> stream = Keystream(bytes(16))
    >>> stream.bytes(4).tobytes().hex()
    '66e94bd4'
    >>> stream.seek(0)
    >>> stream.integers(1000, 3).tolist()
    [180, 352, 472]
    """

    def __init__(self, key: Secret, iv: Data = _ZERO_BLOCK, *, bitsliced: bool = True) -> None:
        super().__init__(key, bitsliced=bitsliced)
        self._counter = Counters(as_row(sized_bytes(iv)))
        self._position = 0

    def seek(self, position: int) -> None:
        """Go to a byte of the stream, counted from 0."""
        self._position = whole_number(position, "position", 0)

    def tell(self) -> int:
        """Return the position of the next byte in the stream."""
        return self._position

    def bytes(
        self, shape: Shape | None = None, *, out: OutArray | None = None, device: DeviceName = None
    ) -> ResultArray:
        """Draw the next bytes.

        Returns
        -------
        array or buffer
            A new uint8 array of `shape`, or `out`, which may be any writable buffer or array.
        """
        start = self._position

        def fill(where: Device, part: Array, first: int) -> None:
            row = part.reshape(1, part.size)
            job = Job(where, self._key, row, row)
            backend_for(where).ctr(job, self._counter, start + first, xor=False)

        result, count = self._draw(fill, np.uint8, shape, out, device)
        self._position = start + count
        return result

    def integers(
        self,
        modulus: int,
        shape: Shape | None = None,
        *,
        out: OutArray | None = None,
        device: DeviceName = None,
    ) -> ResultArray:
        """Draw uniform integers below `modulus`.

        They start at the next whole block. Each is ``block * modulus >> 128`` for one block, read
        as a little-endian number, so integer i of a stream is at byte 16 i. Every value's
        probability is within ``2**-128`` of uniform.

        Parameters
        ----------
        modulus : int
            From 1 to ``2**64``.

        Returns
        -------
        array
            A new uint64 array of `shape`, or `out`, which must be of that type.
        """
        modulus = whole_number(modulus, "modulus", least=1, most=MAX_MODULUS)
        start = blocks_in(self._position)

        def fill(where: Device, part: Array, first: int) -> None:
            counter = self._counter.after(start + first)
            backend_for(where).integers(self._key, part, counter, modulus)

        result, count = self._draw(fill, np.uint64, shape, out, device)
        self._position = BLOCK * (start + count)
        return result

    def _draw(
        self,
        fill: Fill,
        dtype: type[np.uint8 | np.uint64],
        shape: Shape | None,
        out: OutArray | None,
        device: DeviceName,
    ) -> tuple[ResultArray, int]:
        """Return the filled array, and the count of its items."""
        if (shape is None) == (out is None):
            raise InputTypeError("give either a shape or out")
        self._key.schedule()  # refuses a wiped key
        new = None
        if out is None:
            sizes = shape if isinstance(shape, Sequence) else (shape,)
            checked = [whole_number(size, "a size", 0) for size in sizes]
            out = new = arrays.empty(registry.get_or_host(device), checked, dtype)
        with Call(out, device) as call:
            if new is not None:
                target = new.reshape(new.size)
            elif dtype is np.uint8:
                target = call.output_bytes(out)
            else:
                target = call.output(out, shape_of(out), dtype)
                target = target.reshape(target.size)
            where = call.device
            if not is_ready(target, where):
                step = CHUNK_BYTES // target.dtype.itemsize
                for first in range(0, target.size, step):
                    part = target[first : first + step]
                    made = arrays.empty(where, part.shape, dtype)
                    fill(where, made, first)
                    arrays.assign(part, made)
            elif target.size:
                fill(where, target, 0)
            return out if new is None else call.result(new), target.size
