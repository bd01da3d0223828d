"""What the CPU and a GPU each provide. Arrays are contiguous and in the device's memory."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from modulon.field.prime_fields import Field
from modulon.ntt.plan import Pass


class Lines(NamedTuple):
    """The first `length` words of each of `n_lines` lines, whose starts are a pitch apart."""

    n_lines: int
    length: int
    source_pitch: int
    target_pitch: int


class Kernels(Protocol):
    def split(self, field: Field, log_size: int, n_columns: int) -> tuple[int, ...]:
        """The logarithms of the passes' lengths, for a transform of `n_columns` columns."""

    def run_pass(self, step: Pass, source: Any, target: Any, fault: Any = None) -> None:
        """Run a pass on (batch, rows, width) arrays. Rows that the source lacks are zeros.

        The two may be one array if the pass has one block. On a GPU, a first pass sets the word
        `fault` if the source holds anything but field elements, and later ones then write nothing.
        """

    def resize(self, source: Any, target: Any, lines: Lines, prime: int | None) -> None:
        """Copy lines between words of any widths, modulo `prime` if given, and pad with zeros."""

    def pointwise(self, field: Field, target: Any, factors: Any) -> None:
        """Multiply each element of `target` by its factor."""

    def combine(self, residues: Any, target: Any, lines: Lines, crt: NDArray[np.uint32]) -> None:
        """Add to the target's lines the integers whose residues are in each plane."""

    def schoolbook(self, f: Any, g: Any, target: Any, weights: NDArray[np.uint32]) -> None:
        """Multiply (batch, rows, width) arrays of one type, term by term."""

    def take_rows(self, source: Any, indices: NDArray[np.int64]) -> NDArray[np.uint64]:
        """Some rows of a matrix of 64-bit words, on the host."""
