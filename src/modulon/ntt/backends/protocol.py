"""What each back end of the transforms provides.

Arrays are contiguous, shaped (batch, rows, width) and in the device's memory. They hold unsigned
words of 32 or 64 bits, and each column of each matrix is a polynomial.
"""

from collections.abc import Callable
from typing import Protocol, TypeAlias

from modulon.device.array_types import Array, DeviceArray, HostArray
from modulon.device.base import Device
from modulon.field.prime_fields import Field
from modulon.ntt.plan import Pass, Transform

RangeCheck: TypeAlias = Callable[[], None] | None
"""A function that raises if a transform's source holds anything but field elements."""


class Backend(Protocol):
    def transform(
        self, transform: Transform, source: Array, target: Array, check: RangeCheck = None
    ) -> None:
        """Fill `target` with the transform of `source`, which may be the same array.

        The source may have a smaller power of two of rows, and is then padded with zeros.
        If `check` raises, `target` must be as it was. A back end need not call it if its kernels
        find every element in range.
        """

    def multiply(self, f: Array, g: Array, target: Array, modulus: int) -> None:
        """Fill `target`, which overlaps neither factor, with the products of their columns."""


class Kernels(Protocol):
    """The steps from which stockham.py and convolution.py make the CPU's and a GPU's `Backend`."""

    @property
    def device(self) -> Device: ...

    def pass_lengths(self, field: Field, log_size: int, n_columns: int) -> tuple[int, ...]:
        """Choose the logarithms of the passes' lengths, for a transform of `n_columns` columns."""

    def run_pass(self, step: Pass, source: Array, target: Array, fault: DeviceArray | None) -> None:
        """Run one pass. Rows that the source lacks are zeros.

        The two may be one array if the pass has one block. On a GPU, a first pass raises the flag
        `fault` if the source holds anything but field elements, and later ones then write nothing.
        """

    def pointwise(self, field: Field, target: Array, factors: Array) -> None:
        """Multiply each element of `target` by its factor."""

    def launch(self, name: str, count: int, /, record: bool = True, **arguments: object) -> None:
        """Run a kernel of products.cpp or products.cu on `count` items."""

    def constant(self, table: HostArray) -> Array:
        """Return a small table in the device's memory, where it may be kept for later calls."""
