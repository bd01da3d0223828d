"""Sets of points, numbered so that any member can be had without listing the others."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from flint import fmpq
from numpy.typing import NDArray

from modulon.device.array_types import HostArray
from modulon.io.text import Json

Indices: TypeAlias = NDArray[np.int64]
Integers: TypeAlias = HostArray
"""An array of int64, or of Python integers where those are too small."""
Member: TypeAlias = Json
"""What a search's keys put in a space: a number, a list of members, a formula or a bad row."""
OneOrMany = TypeVar("OneOrMany", int, Integers)

_WORD = (1 << 64) - 1
_LARGEST = 1 << 62


class Space(Protocol):
    """A sequence whose `count` may be too large for ``len``."""

    @property
    def count(self) -> int: ...

    def __getitem__(self, index: int) -> Member: ...


@dataclass(frozen=True)
class Progression:
    """An arithmetic progression."""

    first: fmpq
    step: fmpq
    count: int

    def __getitem__(self, index: int) -> fmpq:
        return self.first + self.step * index


class Grid:
    """Every choice of one member from each space, as a list. The last space varies fastest."""

    def __init__(self, spaces: Sequence[Space]) -> None:
        self.spaces = tuple(spaces)
        self.count = math.prod(space.count for space in spaces)

    def __getitem__(self, index: int) -> list[Member]:
        return [space[k] for space, k in zip(self.spaces, self.digits(index), strict=True)]

    def digits(self, index: OneOrMany) -> list[OneOrMany]:
        """Split a member's number, or an array of them, into its number in each space."""
        digits = []
        for space in reversed(self.spaces):
            quotient = index // space.count
            digits.append(index - quotient * space.count)
            index = quotient
        return digits[::-1]


class Sample:
    """Distinct members of a space, chosen by a seed. A larger sample extends a smaller one.

    Member k is at place k of a pseudo-random permutation: a Feistel network over the next power
    of four, applied again until it lands inside the space. It is the same on every machine.
    """

    def __init__(self, space: Space, count: int, seed: int) -> None:
        self.space, self.seed = space, seed
        self.count = min(count, space.count)
        self._half_bits = max(1, ((space.count - 1).bit_length() + 1) // 2)
        n_words = -(-self._half_bits // 64)
        keys = hashlib.shake_128(b"%x" % seed).digest(4 * 8 * n_words)
        self._round_keys = np.frombuffer(keys, "<u8").reshape(4, n_words).tolist()

    def __getitem__(self, index: int) -> Member:
        index = self._permute(index)
        while index >= self.space.count:
            index = self._permute(index)
        return self.space[index]

    def places(self, indices: Integers) -> Integers:
        """Find where these members are in the whole space."""
        fits = self.space.count <= _LARGEST
        places: Integers = self._permute(indices.astype(np.uint64 if fits else object))
        outside = np.flatnonzero(places >= self.space.count)
        while len(outside):
            places[outside] = self._permute(places[outside])
            outside = outside[places[outside] >= self.space.count]
        return places.astype(np.int64 if fits else object)

    def _permute(self, index: OneOrMany) -> OneOrMany:
        bits, mask = self._half_bits, (1 << self._half_bits) - 1
        left, right = index >> bits, index & mask
        for keys in self._round_keys:
            state: OneOrMany | int = 0
            noise: OneOrMany | int = 0
            for word, key in enumerate(keys):
                state = _mix(state ^ key ^ (right >> 64 * word & _WORD))
            for word, key in enumerate(keys):
                noise |= _mix(state ^ key) << 64 * word
            left, right = right, left ^ (noise & mask)
        permuted: OneOrMany = left << bits | right
        return permuted


def _mix(word: OneOrMany) -> OneOrMany:
    """Apply the finaliser of SplitMix64."""
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & _WORD
    word = (word ^ word >> 27) * 0x94D049BB133111EB & _WORD
    mixed: OneOrMany = word ^ word >> 31
    return mixed


class Coordinates(NamedTuple):
    """Fractions in lowest terms, as int64 of shape (members, coordinates).

    A member that is a bad row, or has a number above 62 bits, has a denominator of 0.
    """

    numerators: Integers
    denominators: Integers


def coordinates(space: Space, indices: Integers, width: int) -> Coordinates:
    """Flatten each of many members to `width` numbers: a start, then its trajectory."""
    if space.count > _LARGEST:
        indices = indices.astype(object)
    if isinstance(space, Sample):
        return coordinates(space.space, space.places(indices), width)
    if isinstance(space, Grid) and space.spaces:
        parts = [
            coordinates(part, digits, width // len(space.spaces))
            for part, digits in zip(space.spaces, space.digits(indices), strict=True)
        ]
        return Coordinates(*(np.hstack(columns) for columns in zip(*parts, strict=True)))
    if isinstance(space, Progression):
        common = int(space.first.q.lcm(space.step.q))
        first, step = int(space.first * common), int(space.step * common)
        if max(abs(first) + abs(step) * space.count, common) < _LARGEST:
            tops = (first + step * indices.astype(np.int64))[:, None]
            shared = np.gcd(tops, common) if common > 1 else np.ones_like(tops)
            return Coordinates(tops // shared, common // shared)
    if space.count <= len(indices):
        distinct, places = np.arange(space.count), indices.astype(np.int64)
    else:
        distinct, places = np.unique(indices, return_inverse=True)
    table = np.array([_fractions(space[k], width) for k in distinct.tolist()], np.int64)
    table = table.reshape(len(distinct), width, 2)
    return Coordinates(table[places, :, 0], table[places, :, 1])


def _fractions(member: Member, width: int) -> list[tuple[int, int]]:
    numbers = member if isinstance(member, list) else [member]
    if numbers and isinstance(numbers[0], list):
        numbers = [number for point in numbers for number in point]
    if all(isinstance(x, fmpq) and x.height_bits() <= 62 for x in numbers):
        return [(int(x.p), int(x.q)) for x in numbers]
    return [(0, 0)] * width
