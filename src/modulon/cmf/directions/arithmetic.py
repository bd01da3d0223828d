"""The primes and the modulus that matter to every walk from a start."""

import math
import random
from collections.abc import Sequence
from typing import NamedTuple

from flint import fmpq, fmpz

from modulon.cmf import field_steps
from modulon.cmf.fields.trajectory import Rule
from modulon.cmf.walks import matrices

_SMOOTH_BITS = 32  # a factor that has no smaller one is treated as a prime
_OFFSET_BITS = 20


class Arithmetic(NamedTuple):
    """What the sum over primes needs to know of the points start + Z^d of a field."""

    modulus: int
    """Large primes of one residue modulo this have the same excess, in the words of primes.py."""
    denominators: dict[int, int]
    """The primes whose excess may grow like the depth, each with a denominator of its slope."""


def arithmetic_of(rule: Rule, start: Sequence[fmpq]) -> Arithmetic:
    """Read it from the determinants of the unit steps, at a general point of the lattice."""
    draw = random.Random(0).getrandbits
    point = [x + draw(_OFFSET_BITS) for x in start]
    modulus = math.lcm(*(int(x.q) for x in start))
    constants = [fmpz(6)]  # 2 and 3 often count with no sign of them: Legendre's P_n(2) has 2^n
    for unit in matrices.identity(len(start), 1):
        for move in (unit, [-x for x in unit]):
            content, factors = field_steps.one_step(rule, point, move).determinant.factor()
            constants.append(abs(content) or fmpz(1))
            modulus = math.lcm(modulus, *(int(f[1]) for f, _ in factors if f.degree() == 1))
    primes = {int(p) for x in (*constants, fmpz(modulus)) for p, _ in x.factor_smooth(_SMOOTH_BITS)}
    # Slopes of a Newton polygon have denominators up to the size, and an excess is a sum of them
    # times the size. Their unit is 1 / (p - 1) if the power of p in N! does not cancel, as it does
    # unless N! stands beside a rising factorial whose argument has p in its denominator.
    common = math.lcm(2, *range(1, rule.size))
    of_factorials = math.lcm(*range(1, rule.size))
    denominators = {
        p: common if modulus % p else math.lcm(common, of_factorials * (p - 1))
        for p in sorted(primes)
    }
    return Arithmetic(modulus, denominators)
