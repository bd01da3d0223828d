"""The permutations as data. Every back end runs these same descriptions."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache, cached_property
from typing import NamedTuple, TypeAlias

from modulon.device import headers
from modulon.errors import InputError
from modulon.field.goldilocks import P
from modulon.hashes import constants
from modulon.hashes.constants import CIRCULANT_MDS, FULL_ROUNDS, PARTIAL_ROUNDS, WIDTH, Vector

_POWERS = headers.constants("hashes/kernels/linear_layers.h")


class Power(IntEnum):
    """A non-linear layer."""

    NONE = _POWERS["POWER_NONE"]
    SBOX = _POWERS["POWER_SBOX"]
    INVERSE_SBOX = _POWERS["POWER_INVERSE_SBOX"]
    CUBIC = _POWERS["POWER_CUBIC"]
    """The S-box on each triple, read as an element of F_p[x] / (x^3 - x - 1)."""


class Step(NamedTuple):
    """Half a round: multiply by the MDS matrix if `mixes`, add constants, raise to a power."""

    mixes: bool
    constants: Vector
    power: Power


@dataclass(frozen=True, eq=False)
class Rescue:
    """A permutation of the Rescue family: its MDS matrix, by rows, and its half rounds."""

    mds: tuple[Vector, ...]
    steps: tuple[Step, ...]

    def __post_init__(self) -> None:
        most = headers.constants("hashes/kernels/rescue.hpp")["MAX_STEPS"]
        if not 1 <= len(self.steps) <= most:
            raise InputError(f"there are {len(self.steps)} steps; the kernels take 1 to {most}")
        if any(step.mixes and step.power is Power.CUBIC for step in self.steps):
            raise InputError("the kernels take no step that both mixes and has the cubic S-box")
        _require_matrix("the MDS matrix", self.mds, WIDTH)
        _require_matrix("the constants", [step.constants for step in self.steps], len(self.steps))

    @property
    def dense(self) -> bool:
        """Whether the matrix is not the circulant one, for which the kernels have a shortcut."""
        return self.mds != CIRCULANT_MDS

    @cached_property
    def n_operations(self) -> int:
        """About how many products and sums one permutation takes."""
        mixing = 2 * WIDTH**2 if self.dense else 90
        products = {Power.NONE: 0, Power.SBOX: 4, Power.INVERSE_SBOX: 71, Power.CUBIC: 10}
        return sum(step.mixes * mixing + WIDTH * (1 + products[step.power]) for step in self.steps)


@dataclass(frozen=True, eq=False)
class Poseidon2:
    """A Poseidon2 permutation: the constants of 4 full, 22 partial and 4 more full rounds."""

    initial: tuple[Vector, ...]
    internal: Vector
    terminal: tuple[Vector, ...]

    n_operations = 4 * 118 + 118 + 929
    """The products of the 118 S-boxes, their constants, and the sums of the linear layers."""

    def __post_init__(self) -> None:
        _require_matrix("initial", self.initial, FULL_ROUNDS // 2)
        _require_matrix("internal", [self.internal], 1, PARTIAL_ROUNDS)
        _require_matrix("terminal", self.terminal, FULL_ROUNDS // 2)


Permutation: TypeAlias = Rescue | Poseidon2


def _require_matrix(name: str, rows: Sequence[Vector], count: int, width: int = WIDTH) -> None:
    if [*map(len, rows)] != [width] * count:
        raise InputError(f"{name} must have {count} x {width} elements")
    if not all(0 <= entry < P for row in rows for entry in row):
        raise InputError(f"{name} must hold elements from 0 to p - 1: reduce them modulo p")


def _rescue_prime(mds: tuple[Vector, ...]) -> Rescue:
    powers = [Power.SBOX, Power.INVERSE_SBOX] * 7 + [Power.NONE]
    rows = ((0,) * WIDTH, *constants.WINTERFELL_CONSTANTS)
    return Rescue(mds, tuple(Step(i > 0, rows[i], power) for i, power in enumerate(powers)))


@cache
def rp64_2021() -> Rescue:
    """Describe Winterfell's Rescue-Prime of 2021, which has a dense matrix."""
    return _rescue_prime(constants.dense_mds())


@cache
def rp64() -> Rescue:
    """Describe Winterfell's Rescue-Prime."""
    return _rescue_prime(CIRCULANT_MDS)


@cache
def rpo() -> Rescue:
    """Describe Rescue-Prime Optimized."""
    halves = zip(constants.rpo_constants(), [Power.SBOX, Power.INVERSE_SBOX] * 7, strict=True)
    return Rescue(CIRCULANT_MDS, tuple(Step(True, row, power) for row, power in halves))


@cache
def rpx() -> Rescue:
    """Describe RPX, which has the cubic S-box in place of every second round of RPO."""
    halves, steps = rpo().steps, []
    for first in (0, 4, 8):
        steps += [*halves[first : first + 2], Step(False, halves[first + 2].constants, Power.CUBIC)]
    return Rescue(CIRCULANT_MDS, (*steps, Step(True, halves[12].constants, Power.NONE)))


@cache
def poseidon2() -> Poseidon2:
    """Describe Miden's Poseidon2."""
    words = constants.poseidon2_constants()
    return Poseidon2(
        constants.in_rows(words[:48]), tuple(words[48:70]), constants.in_rows(words[70:])
    )
