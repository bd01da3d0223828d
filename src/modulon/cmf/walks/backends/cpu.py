"""Walks on the CPU, where `kernels/products.cpp` multiplies the leaves of a product tree."""

import threading
from array import array
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise, starmap
from typing import TypeVar

from flint import fmpz_mat, fmpz_poly

from modulon.cmf.walks import matrices
from modulon.cmf.walks.backends.host import HostBackend
from modulon.cmf.walks.backends.protocol import Factors, ProductRequest
from modulon.cmf.walks.matrices import Matrix
from modulon.cmf.walks.product_tree import multiply, multiply_primitive
from modulon.cmf.walks.steps import Step, first_root
from modulon.device import cpu, headers

Sliceable = TypeVar("Sliceable", bytes, list[int])

_LIMB_BYTES = headers.constants("cmf/walks/kernels/products.cpp")["LIMB_BYTES"]
_LIMB_BITS = 8 * _LIMB_BYTES
# Up to this size, multiplying step by step costs less than handing the leaves to FLINT. It also
# keeps a dot product of 65 entries under the 2^15 products that the kernel may add up.
_LEAF_BITS = 3500
_LAUNCH_BYTES = 1 << 20
# The largest steps worth merging, timed on formulas of degree 2 to 30 at depth 2000.
_SMALL_STEP_BITS = 240
_CANCELLING_STEP_BITS = 330
_STEPS_PER_MERGED_BIT = 3  # a short walk repays less merging: timed on fields at depth 200
_ROOM_TO_GROW = 16  # a walk that is taken further is packed for this many times its depth
# The trial walk of a larger step begins with these segments, which its evaluation has multiplied.
_SHARED_SEGMENTS = (0, 64), (64, 128)

_recent = threading.local()
"""Its `merged` is the step that this thread evaluated last. Only one is kept, to bound memory."""


class CpuBackend(HostBackend):
    def factor_lists(self, requests: Sequence[ProductRequest]) -> Iterator[list[Factors]]:
        for request in requests:
            merged = _MergedStep(request)
            _recent.merged = None if request.keep_scalar else merged
            yield [*starmap(merged.factors, pairwise(request.cuts))]

    def segments(self, step: Step) -> Callable[[int, int], Factors]:
        merged: _MergedStep | None = None

        def factors(start: int, stop: int) -> Factors:
            nonlocal merged
            recent: _MergedStep | None = getattr(_recent, "merged", None)
            if recent and recent.step is step and stop <= recent.last:
                return recent.factors(start, stop)
            if merged is None or merged.last < stop:
                merged = _MergedStep(ProductRequest(step, [0, _ROOM_TO_GROW * stop]))
            return merged.factors(start, stop)

        return factors


class _MergedStep:
    """T(n) T(n + 1) ... T(n + stride - 1) as polynomials, for a stride of 1, 2, 4, 8 or 16.

    Steps of a word or two are merged to save the kernel's overhead. Larger ones are merged only
    while a factor telescopes, which is then removed once instead of being carried through.
    """

    def __init__(self, request: ProductRequest) -> None:
        self.step, self.last = request.step, request.cuts[-1]
        n_steps = self.last - request.cuts[0]
        matrix, stride, cancels = request.step.matrix, 1, not request.keep_scalar
        while stride < 16 and 128 * stride <= n_steps:
            bits = matrices.bound_bits(matrix, n_steps)
            most_bits = _CANCELLING_STEP_BITS if cancels else _SMALL_STEP_BITS
            if bits > min(most_bits, n_steps // _STEPS_PER_MERGED_BIT):
                break
            shift = fmpz_poly([stride, 1])
            matrix = matrices.multiply(matrix, [[entry(shift) for entry in row] for row in matrix])
            stride *= 2
            if not request.keep_scalar:
                content = matrices.content(matrix, fmpz_poly())
                if first_root(content) < self.last:  # there the product is 0, and must stay so
                    break
                matrix, cancels = matrices.divide(matrix, content), content.degree() > 0
        self._packed, self._stride = _PackedStep(matrix, self.last), stride
        is_shared = self.step.size > 2 and not request.keep_scalar
        self._shared: dict[tuple[int, int], fmpz_mat | None]
        self._shared = dict.fromkeys(_SHARED_SEGMENTS if is_shared else ())

    def factors(self, start: int, stop: int) -> Factors:
        shared = []
        for ends, product in self._shared.items():
            if start == ends[0] and ends[1] <= stop:
                if product is None:
                    product = self._shared[ends] = multiply_primitive(self._leaves(*ends))
                shared.append(product)
                start = ends[1]
        return shared if shared and start == stop else shared + self._leaves(start, stop)

    def _leaves(self, start: int, stop: int) -> Factors:
        count, spare = divmod(stop - start, self._stride)
        factors = self._packed.leaves(start, count, self._stride)
        if spare:
            factors.append(multiply([self.step.at(n) for n in range(stop - spare, stop)]))
        return factors or [fmpz_mat(matrices.identity(self.step.size, 1))]


class _PackedStep:
    """A matrix of integer polynomials as the kernel reads it, good for 0 <= n <= `last`."""

    def __init__(self, matrix: Matrix[fmpz_poly], last: int) -> None:
        self.size = len(matrix)
        self.shapes = array("q")
        """The numbers of terms and of limbs of each entry, in turn."""
        self.n_differences = 0
        parts, bounds = [], []
        for entry in chain(*matrix):
            terms = [*map(int, entry.coeffs())]
            bound = 0
            for term in reversed(terms):
                bound = bound * max(last, 1) + abs(term)
            n_limbs = bound.bit_length() // _LIMB_BITS + 1
            parts += [term.to_bytes(n_limbs * _LIMB_BYTES, "little", signed=True) for term in terms]
            self.shapes.extend((len(terms), n_limbs))
            self.n_differences += (len(terms) + 1) * n_limbs
            bounds.append(bound)
        self.coefficients = b"".join([*parts, b"\0"])
        self.n_limbs = max(self.shapes[1::2])
        self.leaf_steps, self.leaf_bits = _longest_leaf(_pieces(bounds, self.size))

    def leaves(self, start: int, count: int, stride: int) -> list[fmpz_mat]:
        """Return matrices whose product is T(start) T(start + stride) ..., `count` steps in all."""
        n_limbs, n_entries = self.leaf_bits // _LIMB_BITS + 1, self.size**2
        n_bytes = n_limbs * _LIMB_BYTES
        n_words = 2 * (n_limbs + self.n_limbs + 2) + n_entries * (self.n_limbs + 2 * n_limbs + 3)
        scratch, differences = bytearray(8 * n_words), bytearray(8 * self.n_differences)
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
                grain=batch,  # one thread, since there is one scratch area
                products=products,
                coefficients=self.coefficients,
                shapes=self.shapes,
                cuts=array("q", cuts),
                stride=stride,
                size=self.size,
                step_limbs=self.n_limbs,
                product_limbs=n_limbs,
                scratch=scratch,
                differences=differences,
            )
            data = _pieces(bytes(products), n_bytes)
            entries = [int.from_bytes(entry, "little", signed=True) for entry in data]
            leaves += [fmpz_mat(self.size, self.size, leaf) for leaf in _pieces(entries, n_entries)]
        return leaves


def _pieces(whole: Sliceable, length: int) -> list[Sliceable]:
    return [whole[i : i + length] for i in range(0, len(whole), length)]


def _longest_leaf(bounds: list[list[int]]) -> tuple[int, int]:
    """Return how many steps make a leaf, and a proven bound on the bits of so many or fewer.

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
