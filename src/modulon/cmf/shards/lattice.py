"""The lattice shift + Z^d of a start, with the hyperplanes that meet it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from flint import fmpq

from modulon.cmf.fields.trajectory import Rule
from modulon.cmf.shards.hyperplanes import Hyperplane, hyperplanes_of

Offsets: TypeAlias = tuple[int, ...]
"""A point of a lattice, less the lattice's shift."""


class Lattice(NamedTuple):
    """The points shift + offsets, on which each hyperplane's left side is an integer."""

    axes: tuple[str, ...]
    shift: tuple[fmpq, ...]
    """Each coordinate is at least 0 and below 1."""
    hyperplanes: tuple[Hyperplane, ...]
    constants: tuple[int, ...]
    """The hyperplanes' values at the shift."""

    @staticmethod
    def through(rule: Rule, point: Sequence[fmpq]) -> Lattice:
        return _lattice(rule, tuple(x - x.floor() for x in point))

    def values(self, offsets: Sequence[int]) -> list[int]:
        pairs = zip(self.hyperplanes, self.constants, strict=True)
        return [hyperplane.slope(offsets) + constant for hyperplane, constant in pairs]

    def signs(self, offsets: Sequence[int]) -> tuple[bool, ...]:
        """Tell for each hyperplane whether a point is on its positive side."""
        return tuple(value > 0 for value in self.values(offsets))

    def text(self, offsets: Sequence[int]) -> str:
        return f"({', '.join(str(x + k) for x, k in zip(self.shift, offsets, strict=True))})"


@lru_cache(maxsize=64)
def _lattice(rule: Rule, shift: tuple[fmpq, ...]) -> Lattice:
    hyperplanes = tuple(hyperplanes_of(rule, shift))
    constants = tuple(int(hyperplane.value(shift).p) for hyperplane in hyperplanes)
    return Lattice(rule.axes, shift, hyperplanes, constants)
