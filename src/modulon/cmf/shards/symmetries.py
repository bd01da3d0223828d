"""The permutations of the axes under which a field is unchanged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, count
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from flint import fmpq, fmpq_mpoly

from modulon.cmf.expressions import rational
from modulon.cmf.fields.hypergeometric import HypergeometricRule
from modulon.cmf.fields.trajectory import Rule
from modulon.errors import InputError

if TYPE_CHECKING:
    from _typeshed import SupportsRichComparison

Item = TypeVar("Item", bound="SupportsRichComparison")

MAX_TRIALS = 20_000  # comparisons of two matrices in the search for symmetries: a few seconds


class Symmetries(NamedTuple):
    """A group of permutations of the axes.

    Each of its elements is one of `exchanges`, followed by any permutation within each block.
    """

    blocks: tuple[tuple[int, ...], ...]
    """A partition of the axes into those that may be swapped two at a time."""
    exchanges: tuple[tuple[int, ...], ...]
    """The permutations that move whole blocks, the identity first. x becomes [x[k] for k in it]."""

    def images(self, items: Sequence[Item]) -> Iterator[tuple[Item, ...]]:
        """Give the images of a vector that rise within each block: one for each exchange."""
        for exchange in self.exchanges:
            image = [items[k] for k in exchange]
            for block in self.blocks:
                for k, item in zip(block, sorted([image[k] for k in block]), strict=True):
                    image[k] = item
            yield tuple(image)

    def canonical(self, items: Sequence[Item]) -> tuple[Item, ...]:
        """Return the least image of a vector, which is the same for all vectors of one orbit."""
        return min(self.images(items))


def symmetries_of(rule: Rule, labels: Sequence[fmpq] | None = None) -> Symmetries:
    """Return the permutations s for which the matrix of axis s(i) at s(x) is that of i at x.

    With `labels`, an axis may go only to one with an equal label. A start gives the symmetries
    that fix it, and its fractional parts give those that keep its lattice.
    """
    given = [fmpq()] * len(rule.axes) if labels is None else list(labels)
    return _symmetries(rule, tuple(map(given.index, given)))


@lru_cache(maxsize=64)
def _symmetries(rule: Rule, labels: tuple[int, ...]) -> Symmetries:
    if not isinstance(rule, HypergeometricRule):
        search = _Search(rule, labels)
        return Symmetries(search.blocks, tuple(sorted(search.exchanges({}))))
    blocks: dict[tuple[bool, int], list[int]] = {}
    for k, label in enumerate(labels):
        blocks.setdefault((k < rule.p, label), []).append(k)
    return Symmetries(tuple(map(tuple, blocks.values())), (tuple(range(len(labels))),))


class _Search:
    """Finds the symmetries of any field by backtracking, with exact tests of its polynomials."""

    def __init__(self, rule: Rule, labels: tuple[int, ...]) -> None:
        self._labels, self._axes, self._trials = labels, range(len(labels)), count(1)
        self._point = rational.ring(rule.axes + rule.parameters).gens()
        steps = [rule.unit_step(axis, 1, self._point) for axis in self._axes]
        self._matrices = [[denominator, *chain(*entries)] for entries, denominator in steps]
        blocks: list[list[int]] = []
        for k in self._axes:
            if block := next((block for block in blocks if self._may_swap(block[0], k)), None):
                block.append(k)
            else:
                blocks.append([k])
        self.blocks = tuple(map(tuple, blocks))

    def exchanges(self, images: dict[int, int]) -> Iterator[tuple[int, ...]]:
        """Give the symmetries that take blocks to blocks in order, and extend a partial one."""
        source = next((block for block in self.blocks if block[0] not in images), None)
        if source is None:
            yield tuple(images[k] for k in self._axes)
            return
        for target in self.blocks:
            if len(target) == len(source) and target[0] not in images.values():
                extended = images | dict(zip(source, target, strict=True))
                is_identity = all(k == image for k, image in extended.items())
                tested = self._axes if len(extended) == len(self._axes) else source[:1]
                if is_identity or self._agrees(extended, tested):
                    yield from self.exchanges(extended)

    def _may_swap(self, i: int, j: int) -> bool:
        return self._agrees({k: k for k in self._axes} | {i: j, j: i}, [i, *self._axes])

    def _agrees(self, images: dict[int, int], tested: Sequence[int]) -> bool:
        """Compare the matrices of some axes with their images, where all other axes are 1."""
        if any(self._labels[k] != self._labels[images[k]] for k in tested):
            return False
        others = [self._point[0] ** 0] * len(self._axes) + [*self._point[len(self._axes) :]]
        before, after = list(others), list(others)
        for k, image in images.items():
            before[k] = after[image] = self._point[k]
        return all(self._matrix(k, before) == self._matrix(images[k], after) for k in tested)

    def _matrix(self, axis: int, point: list[fmpq_mpoly]) -> list[fmpq_mpoly]:
        """Return the denominator and the entries at a point, with their common scale fixed."""
        if next(self._trials) > 2 * MAX_TRIALS:
            raise InputError(f"the field's symmetries were not found in {MAX_TRIALS:,} trials")
        values = [polynomial.compose(*point) for polynomial in self._matrices[axis]]
        scale = next((value.leading_coefficient() for value in values if value), 1)
        return [value / scale for value in values]
