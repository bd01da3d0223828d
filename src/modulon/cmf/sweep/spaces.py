"""Sets of points, numbered so that any member can be had without listing the others."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from flint import fmpq


class Space(Protocol):
    @property
    def count(self) -> int: ...

    def __getitem__(self, index: int) -> Any: ...


@dataclass(frozen=True)
class Progression:
    first: fmpq
    step: fmpq
    count: int

    def __getitem__(self, index: int) -> fmpq:
        return self.first + self.step * index


class Grid:
    """Every choice of one member from each space, as a list. The last space varies fastest."""

    def __init__(self, spaces: Sequence[Space]) -> None:
        self._backwards = [(space, space.count) for space in reversed(spaces)]
        self.count = math.prod(space.count for space in spaces)

    def __getitem__(self, index: int) -> list[Any]:
        members = []
        for space, count in self._backwards:
            index, digit = divmod(index, count)
            members.append(space[digit])
        return members[::-1]


class Sample:
    """Distinct members of a space, chosen by a seed. A larger sample extends a smaller one.

    Member k is at place k of a pseudo-random permutation: a Feistel network over the next power
    of four, applied again until it lands inside the space. It is the same on every machine.
    """

    def __init__(self, space: Space, count: int, seed: int) -> None:
        self._space, self._seed = space, seed
        self._half_bits = max(1, ((space.count - 1).bit_length() + 1) // 2)
        self.count = min(count, space.count)

    def __getitem__(self, index: int) -> Any:
        index = self._permute(index)
        while index >= self._space.count:
            index = self._permute(index)
        return self._space[index]

    def _permute(self, index: int) -> int:
        bits = self._half_bits
        left, right = divmod(index, 1 << bits)
        for round_ in range(4):
            noise = hashlib.shake_128(b"%x %x %x" % (self._seed, round_, right))
            mixed = int.from_bytes(noise.digest(bits // 8 + 1), "little") % (1 << bits)
            left, right = right, left ^ mixed
        return left << bits | right
