"""The permutations as data. Every back end runs these same descriptions."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import TypeAlias

from modulon.hashes import constants
from modulon.hashes.constants import CIRCULANT_MDS, WIDTH, Row

_ZEROS = (0,) * WIDTH


class Power(IntEnum):
    """A non-linear layer. The kernels know these numbers (linear.h)."""

    NONE = 0
    SBOX = 1
    INVERSE_SBOX = 2
    CUBIC = 3
    """The S-box on each triple, read as an element of F_p[x] / (x^3 - x - 1)."""


@dataclass(frozen=True)
class Step:
    """Half a round: multiply by the MDS matrix if `mixes`, add constants, raise to a power."""

    mixes: bool
    constants: Row
    power: Power


@dataclass(frozen=True, eq=False)
class Rescue:
    mds: tuple[Row, ...]
    steps: tuple[Step, ...]
    """At most 15."""

    @property
    def dense(self) -> bool:
        return self.mds != CIRCULANT_MDS


@dataclass(frozen=True, eq=False)
class Poseidon2:
    """The constants of 4 full, 22 partial and 4 more full rounds."""

    initial: tuple[Row, ...]
    internal: Row
    terminal: tuple[Row, ...]


Permutation: TypeAlias = Rescue | Poseidon2


def _rescue_prime(mds: tuple[Row, ...]) -> Rescue:
    powers = [Power.SBOX, Power.INVERSE_SBOX] * 7 + [Power.NONE]
    rows = (_ZEROS, *constants.WINTERFELL_CONSTANTS)
    return Rescue(mds, tuple(Step(i > 0, rows[i], power) for i, power in enumerate(powers)))


@cache
def rp64_2021() -> Rescue:
    return _rescue_prime(constants.dense_mds())


@cache
def rp64() -> Rescue:
    return _rescue_prime(CIRCULANT_MDS)


@cache
def rpo() -> Rescue:
    halves = zip(constants.rpo_constants(), [Power.SBOX, Power.INVERSE_SBOX] * 7, strict=True)
    return Rescue(CIRCULANT_MDS, tuple(Step(True, row, power) for row, power in halves))


@cache
def rpx() -> Rescue:
    halves, steps = rpo().steps, []
    for first in (0, 4, 8):
        steps += [*halves[first : first + 2], Step(False, halves[first + 2].constants, Power.CUBIC)]
    return Rescue(CIRCULANT_MDS, (*steps, Step(True, halves[12].constants, Power.NONE)))


@cache
def poseidon2() -> Poseidon2:
    words = constants.poseidon2_constants()
    return Poseidon2(
        constants.in_rows(words[:48]), tuple(words[48:70]), constants.in_rows(words[70:])
    )
