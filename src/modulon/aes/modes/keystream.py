"""CTR's keystream as a seekable source of random bytes and integers."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from modulon.aes.backends.protocol import Engine, advance, as_row, blocks_in
from modulon.aes.modes.cipher import Cipher
from modulon.aes.modes.operands import host_bytes
from modulon.aes.reference import BLOCK
from modulon.arguments import whole_number
from modulon.device import arrays, registry
from modulon.device.array_types import Array
from modulon.device.arrays import Call
from modulon.device.base import Device
from modulon.device.cupy_gpu import CupyGpu
from modulon.device.gpu import Gpu
from modulon.device.streaming import CHUNK_BYTES
from modulon.errors import InputError, InputTypeError

MAX_MODULUS = 2**64
_ZERO_BLOCK = bytes(BLOCK)

Fill = Callable[[Engine, Array, int], None]
"""Takes an engine, a flat array on its device, and the index of that array's first item."""


class Keystream(Cipher):
    """The bytes that ``CTR(key).encrypt`` would XOR with a message: the same on every device.

    A new array is made on `device`, by default the host. `out` may be anywhere.

    >>> stream = Keystream(bytes(16))
    >>> stream.bytes(4).tobytes().hex()
    '66e94bd4'
    >>> stream.seek(0)
    >>> stream.integers(1000, 3).tolist()
    [180, 352, 472]
    """

    def __init__(self, key: Any, iv: Any = _ZERO_BLOCK, *, bitsliced: bool = True) -> None:
        super().__init__(key, bitsliced=bitsliced)
        self._counter = as_row(host_bytes(iv, "iv"))
        if self._counter.size != BLOCK:
            raise InputError(f"iv has {self._counter.size} bytes; it must have 16")
        self._position = 0

    def seek(self, position: int) -> None:
        """Go to a byte of the stream."""
        self._position = whole_number(position, "position", 0)

    def tell(self) -> int:
        """The next byte's place in the stream."""
        return self._position

    def bytes(
        self,
        shape: int | Sequence[int] | None = None,
        *,
        out: Any = None,
        device: str | Device | None = None,
    ) -> Any:
        """The next bytes, as a uint8 array of `shape`, or in any writable buffer or array."""
        start = self._position

        def fill(engine: Engine, part: Array, first: int) -> None:
            n_blocks, skip = divmod(start + first, BLOCK)
            counter = advance(self._counter, n_blocks, False)
            engine.ctr(part.reshape(1, part.size), None, counter, skip, False)

        result, count = self._draw(fill, np.uint8, shape, out, device)
        self._position = start + count
        return result

    def integers(
        self,
        modulus: int,
        shape: int | Sequence[int] | None = None,
        *,
        out: Any = None,
        device: str | Device | None = None,
    ) -> Any:
        """Uniform uint64 integers below `modulus`, which is at most 2**64.

        They start at the next whole block. Each is ``block * modulus >> 128`` for one block, read
        as a little-endian number, so integer i of a stream is at byte 16 i. Every value's
        probability is within 2**-128 of uniform.
        """
        modulus = whole_number(modulus, "modulus", least=1)
        if modulus > MAX_MODULUS:
            raise InputError(f"modulus has {modulus.bit_length()} bits; it must be at most 2**64")
        start = blocks_in(self._position)

        def fill(engine: Engine, part: Array, first: int) -> None:
            engine.integers(part, advance(self._counter, start + first, False), modulus)

        result, count = self._draw(fill, np.uint64, shape, out, device)
        self._position = BLOCK * (start + count)
        return result

    def _draw(
        self, fill: Fill, dtype: Any, shape: Any, out: Any, device: str | Device | None
    ) -> tuple[Any, int]:
        if (shape is None) == (out is None):
            raise InputTypeError("give either a shape or out")
        if out is None:
            sizes = shape if isinstance(shape, Sequence) else (shape,)
            home = registry.get_or_host(device)
            out = arrays.empty(home, [whole_number(size, "a size", 0) for size in sizes], dtype)
            out = home.export(out) if isinstance(home, CupyGpu) else out
        with Call(out, device) as call:
            if dtype is np.uint8:
                target = call.output_bytes(out)
            else:
                target = call.output(out, getattr(out, "shape", ()), dtype)
                target = target.reshape(math.prod(target.shape))
            engine = self._engine(call.device)
            if call.home is (call.device if isinstance(call.device, Gpu) else None):
                if target.size:
                    fill(engine, target, 0)
                return out, target.size
            step = CHUNK_BYTES // target.dtype.itemsize
            for first in range(0, target.size, step):
                part = target[first : first + step]
                made = arrays.empty(call.device, part.shape, dtype)
                fill(engine, made, first)
                arrays.assign(part, made)
            return out, target.size
