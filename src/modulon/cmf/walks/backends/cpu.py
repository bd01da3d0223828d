"""The bottom of the product tree on the CPU: native code multiplies steps into leaves."""

from __future__ import annotations

from array import array

from flint import fmpz_mat

from modulon.cmf.walks.matrices import Matrix
from modulon.device import cpu

_LIMB_BYTES = 7
_LIMB_BITS = 8 * _LIMB_BYTES
# Up to this size, multiplying step by step costs less than handing the leaves to FLINT. It also
# keeps a dot product of 65 entries under the 2^15 products that the kernel may add up.
_LEAF_BITS = 3500
_LAUNCH_BYTES = 1 << 20


class PackedStep:
    """A matrix of integer polynomials as the kernel reads it, good for 0 <= n <= `last`."""

    def __init__(self, matrix: Matrix, last: int) -> None:
        self.size = len(matrix)
        self.shapes = array("q")
        parts, bounds = [], []
        for row in matrix:
            for entry in row:
                terms = [*map(int, entry.coeffs())]
                bound = 0
                for term in reversed(terms):
                    bound = bound * max(last, 1) + abs(term)
                n_limbs = bound.bit_length() // _LIMB_BITS + 1
                n_bytes = n_limbs * _LIMB_BYTES
                parts += [term.to_bytes(n_bytes, "little", signed=True) for term in terms]
                self.shapes.extend((len(terms), n_limbs))
                bounds.append(bound)
        self.coefficients = b"".join([*parts, b"\0"])
        self.n_limbs = max(self.shapes[1::2])
        self.n_differences = sum(
            (n_terms + 1) * n_limbs
            for n_terms, n_limbs in zip(self.shapes[::2], self.shapes[1::2], strict=True)
        )
        self.leaf_steps, self.leaf_bits = _longest_leaf(
            [bounds[i : i + self.size] for i in range(0, len(bounds), self.size)]
        )

    def leaves(self, start: int, count: int, stride: int) -> list[fmpz_mat]:
        """Matrices whose product is T(start) T(start + stride) ..., `count` steps in all."""
        n_limbs, n_entries = self.leaf_bits // _LIMB_BITS + 1, self.size**2
        n_bytes = n_limbs * _LIMB_BYTES
        n_words = 2 * (n_limbs + self.n_limbs + 2) + n_entries * (self.n_limbs + 2 * n_limbs + 3)
        scratch = bytearray(8 * n_words), bytearray(8 * self.n_differences)
        n_leaves = -(-count // self.leaf_steps)
        per_launch = max(1, _LAUNCH_BYTES // (n_entries * n_bytes))
        leaves = []
        for first in range(0, n_leaves, per_launch):
            batch = min(per_launch, n_leaves - first)
            cuts = [start + stride * (count * (first + k) // n_leaves) for k in range(batch + 1)]
            products = bytearray(batch * n_entries * n_bytes)
            cpu.launch(
                "cmf.leaves",
                batch,
                *(products, self.coefficients, self.shapes, array("q", cuts), stride),
                *(self.size, self.n_limbs, n_limbs, *scratch),
                grain=batch,  # one thread, since there is one scratch area
            )
            data = bytes(products)
            entries = [
                int.from_bytes(data[i : i + n_bytes], "little", signed=True)
                for i in range(0, len(data), n_bytes)
            ]
            leaves += [
                fmpz_mat(self.size, self.size, entries[i : i + n_entries])
                for i in range(0, len(entries), n_entries)
            ]
        return leaves


def _longest_leaf(bounds: list[list[int]]) -> tuple[int, int]:
    """How many steps make a leaf, and a proven bound on the bits of so many steps or fewer.

    With B the bounds on the entries, B^k (1, ..., 1) bounds every product of k steps. One step of
    a continued fraction may add twice the bits of an average one, so steps count in fours.
    """
    column, bits = [1] * len(bounds), [0]
    while len(bits) <= 4 and bits[-1] <= _LEAF_BITS:
        column = [sum(map(int.__mul__, row, column)) for row in bounds]
        bits.append(max(bits[-1], 1, max(column).bit_length()))
    n_fours, room = divmod(_LEAF_BITS, bits[-1])
    n_more = max(k for k, needed in enumerate(bits) if needed <= room) or int(not n_fours)
    return 4 * n_fours + n_more, n_fours * bits[-1] + bits[n_more]
