"""Sets of points, numbered so that any member can be had without listing the others."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from flint import fmpq
from numpy.typing import NDArray

Integers = NDArray[Any]  # of int64, or of Python integers where those are too small

_WORD = (1 << 64) - 1
_LARGEST = 1 << 62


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
        self.spaces = tuple(spaces)
        self.count = math.prod(space.count for space in spaces)

    def __getitem__(self, index: int) -> list[Any]:
        return [space[k] for space, k in zip(self.spaces, self.digits(index), strict=True)]

    def digits(self, index: Any) -> list[Any]:
        """The number in each space of one member, or of an array of them."""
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

    def __getitem__(self, index: int) -> Any:
        index = self._permute(index)
        while index >= self.space.count:
            index = self._permute(index)
        return self.space[index]

    def places(self, indices: Integers) -> Integers:
        """Where these members are in the whole space."""
        fits = self.space.count <= _LARGEST
        places: Integers = self._permute(indices.astype(np.uint64 if fits else object))
        outside = np.flatnonzero(places >= self.space.count)
        while len(outside):
            places[outside] = self._permute(places[outside])
            outside = outside[places[outside] >= self.space.count]
        return places.astype(np.int64 if fits else object)

    def _permute(self, index: Any) -> Any:
        """Takes an integer or an array."""
        bits, mask = self._half_bits, (1 << self._half_bits) - 1
        left, right = index >> bits, index & mask
        for keys in self._round_keys:
            state = noise = 0
            for word, key in enumerate(keys):
                state = _mix(state ^ key ^ (right >> 64 * word & _WORD))
            for word, key in enumerate(keys):
                noise |= _mix(state ^ key) << 64 * word
            left, right = right, left ^ (noise & mask)
        return left << bits | right


def _mix(word: Any) -> Any:
    """The finaliser of SplitMix64."""
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & _WORD
    word = (word ^ word >> 27) * 0x94D049BB133111EB & _WORD
    return word ^ word >> 31


class Coordinates(NamedTuple):
    """Fractions in lowest terms, as int64 of shape (members, coordinates).

    A member that is a bad row, or has a number above 62 bits, has a denominator of 0.
    """

    numerators: Integers
    denominators: Integers


def coordinates(space: Space, indices: Integers, width: int) -> Coordinates:
    """Many members at once, each flattened to `width` numbers: a start, then its trajectory."""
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
        common = space.first.q.lcm(space.step.q)
        first, step = int(space.first * common), int(space.step * common)
        if max(abs(first) + abs(step) * space.count, common) < _LARGEST:
            tops = (first + step * indices.astype(np.int64))[:, None]
            shared = np.gcd(tops, int(common)) if common > 1 else np.ones_like(tops)
            return Coordinates(tops // shared, int(common) // shared)
    if space.count <= len(indices):
        distinct, places = np.arange(space.count), indices.astype(np.int64)
    else:
        distinct, places = np.unique(indices, return_inverse=True)
    table = np.array([_fractions(space[k], width) for k in distinct.tolist()], np.int64)
    table = table.reshape(len(distinct), width, 2)
    return Coordinates(table[places, :, 0], table[places, :, 1])


def _fractions(member: Any, width: int) -> list[tuple[int, int]]:
    numbers = member if isinstance(member, list) else [member]
    if numbers and isinstance(numbers[0], list):
        numbers = [number for point in numbers for number in point]
    if all(isinstance(x, fmpq) and x.height_bits() <= 62 for x in numbers):
        return [(int(x.p), int(x.q)) for x in numbers]
    return [(0, 0)] * width
