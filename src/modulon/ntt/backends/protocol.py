"""What each back end of the transforms provides.

Arrays are contiguous, shaped (batch, rows, width) and in the device's memory. They hold unsigned
words of 32 or 64 bits, and each column of each matrix is a polynomial.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from modulon.device.array_types import Array, DeviceArray
from modulon.device.base import Device
from modulon.field.prime_fields import Field
from modulon.ntt.plan import Pass


class Backend(Protocol):
    def transform(
        self,
        field: Field,
        source: Array,
        target: Array,
        *,
        inverse: bool = False,
        offset: int = 1,
        check_range: Callable[[], None] | None = None,
    ) -> None:
        """Fill `target` with the transform of `source`, which may be the same array.

        The source may have a smaller power of two of rows, and is then padded with zeros.
        `check_range` raises if the source holds anything but field elements, and `target` must
        then be as it was. A back end may leave out the call if its kernels find all to be well.
        """

    def multiply(self, f: Array, g: Array, target: Array, modulus: int) -> None:
        """Fill `target`, which overlaps neither factor, with the products of their columns."""


class Lines(NamedTuple):
    """The first `length` words of each of `n_lines` lines, whose starts are a pitch apart."""

    n_lines: int
    length: int
    source_pitch: int
    target_pitch: int


class Kernels(Protocol):
    """The steps from which stockham.py and convolution.py make the CPU's and a GPU's `Backend`."""

    @property
    def device(self) -> Device: ...

    def pass_lengths(self, field: Field, log_size: int, n_columns: int) -> tuple[int, ...]:
        """Choose the logarithms of the passes' lengths, for a transform of `n_columns` columns."""

    def run_pass(self, step: Pass, source: Array, target: Array, fault: DeviceArray | None) -> None:
        """Run one pass. Rows that the source lacks are zeros.

        The two may be one array if the pass has one block. On a GPU, a first pass sets the word
        `fault` if the source holds anything but field elements, and later ones then write nothing.
        """

    def resize(self, source: Array, target: Array, lines: Lines, prime: int | None) -> None:
        """Copy lines between words of any widths, modulo `prime` if given, and pad with zeros."""

    def pointwise(self, field: Field, target: Array, factors: Array) -> None:
        """Multiply each element of `target` by its factor."""

    def clear(self, target: Array) -> None:
        """Fill an array with zeros."""

    def combine(
        self, residues: Array, target: Array, lines: Lines, crt: NDArray[np.uint32]
    ) -> None:
        """Add to the target's lines the integers whose residue modulo prime k is in residues[k]."""

    def schoolbook(self, f: Array, g: Array, target: Array, weights: NDArray[np.uint32]) -> None:
        """Multiply polynomials term by term. The three arrays have one type."""
