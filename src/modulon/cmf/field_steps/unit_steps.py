"""A field's unit steps, each as a matrix of polynomials M times a scalar that is in factors.

The step back over the same edge is a scalar times some N, so M N is a scalar too. Its factors are
all that can cancel from a product with M, and all that the determinant of M has.
"""

import itertools
import math
import random
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from flint import fmpq, fmpq_mpoly

from modulon.cmf.expressions import rational
from modulon.cmf.field_steps.circuit import Circuit, Wire
from modulon.cmf.fields.hypergeometric import HypergeometricRule
from modulon.cmf.fields.trajectory import Quotient, Rule
from modulon.cmf.tape.recording import inverse_of
from modulon.cmf.walks import matrices
from modulon.cmf.walks.matrices import Matrix

# An explicit field's matrix is inverted in all its variables, which takes seconds beyond these.
MAX_ROWS = 8
MAX_TERMS = 20_000


class Factor(NamedTuple):
    """A factor, with its exponents in the scalar, in the determinant of M, and in M N."""

    value: Wire
    scalar: int
    determinant: int
    most_cancelled: int


class UnitStep(NamedTuple):
    """The unit step is this matrix times the constant and the factors, up to its sign."""

    matrix: Matrix[Wire]
    constant: fmpq
    factors: list[Factor]


def hypergeometric(rule: HypergeometricRule, circuit: Circuit, axis: int, sign: int) -> UnitStep:
    """Record a unit step of a pFq field, whose factors have a closed form.

    In the words of hypergeometric.py, let L be the leading coefficient of D, and r be D(-a).
    Then M N is L r. The matrix L (a + C) has the determinant L^(size - 1) r, and its N has
    L r^(size - 1).
    """
    assert isinstance(rule.z, fmpq)
    point, is_upper = circuit.point(), axis < rule.p
    matrix = rule.unit_step(axis, sign, point, without_a=True).entries
    is_direct = (sign > 0) == is_upper
    if not is_direct:
        point[axis] += sign
    xs, shifts = point[: rule.p], [y - 1 for y in point[rule.p :]]
    a = (xs + shifts)[axis]
    if rule.size < max(rule.p, rule.q + 1):
        lead = sum(shifts, a * 0) - sum(xs, a * 0)
    else:
        lead = circuit.constant(int(rule.q + 1 >= rule.p) - rule.z * int(rule.p >= rule.q + 1))
    roots = [other - a for other in (shifts if is_upper else xs)]  # r is a or z times these
    if is_direct:
        factors = [Factor(lead, -1, rule.size - 1, 1), Factor(a, -1, is_upper, is_upper)]
        return UnitStep(matrix, fmpq(1), factors + [Factor(x, 0, 1, 1) for x in roots])
    others = rule.size - 1
    factors = [Factor(lead, 0, 1, 1), Factor(a, 0, others, 1) if is_upper else Factor(a, 1, 0, 0)]
    factors += [Factor(x, -1, others, 1) for x in roots]
    return UnitStep(matrix, fmpq(1) if is_upper else 1 / rule.z, factors)


class _Split(NamedTuple):
    """A matrix of coprime polynomials, times a constant and powers of irreducible polynomials."""

    matrix: Matrix[fmpq_mpoly]
    constant: fmpq
    exponents: Counter[str]


class Edge:
    """The two unit steps of an explicit field along one axis, at the lower of their two points.

    An OverflowError says that they are too large, and a ZeroDivisionError that they are singular.
    """

    def __init__(self, rule: Rule, axis: int) -> None:
        if rule.size > MAX_ROWS:
            raise OverflowError("the matrices are too large")
        self._axis = axis
        self._factors: dict[str, fmpq_mpoly] = {}  # by their text, since they have no hash
        forward = rule.unit_step(axis, 1, rational.ring(rule.axes).gens())
        self._up = self._split(forward)
        self._down = self._split(inverse_of(forward))
        self._determinant = _exponents_in_determinant(self._up.matrix, self._factors)

    def record(self, circuit: Circuit, sign: int) -> UnitStep:
        point = circuit.point()
        point[self._axis] -= sign < 0
        matrix, constant, exponents = self._up if sign > 0 else self._down
        factors = []
        for name, factor in self._factors.items():
            most = -self._up.exponents[name] - self._down.exponents[name]
            power = self._determinant[name]
            power = power if sign > 0 else len(matrix) * most - power
            factors.append(Factor(_horner([*factor.terms()], point), exponents[name], power, most))
        wires = [[_horner([*entry.terms()], point) for entry in row] for row in matrix]
        return UnitStep(wires, constant, factors)

    def _split(self, step: Quotient[fmpq_mpoly]) -> _Split:
        if sum(map(len, itertools.chain(*step.entries))) + len(step.denominator) > MAX_TERMS:
            raise OverflowError("the polynomials are too long")
        content = matrices.content(step.entries, step.denominator * 0)
        if not content:
            raise ZeroDivisionError("the matrix is 0")
        constant, exponents = fmpq(1), Counter[str]()
        for part, sign in ((content, 1), (step.denominator, -1)):
            number, factors = part.factor()
            constant *= number**sign
            for factor, power in factors:
                lead = factor.leading_coefficient()
                constant *= lead ** (sign * int(power))
                self._factors[name := str(factor / lead)] = factor / lead
                exponents[name] += sign * int(power)
        return _Split(matrices.divide(step.entries, content), constant, exponents)


def _exponents_in_determinant(
    matrix: Matrix[fmpq_mpoly], factors: dict[str, fmpq_mpoly]
) -> Counter[str]:
    """Count on a line that keeps the factors coprime, since the whole determinant may be huge."""
    n, draw = rational.LINE.gen(0), random.Random(0).getrandbits
    while True:
        line = [draw(32) + draw(32) * n for _ in range(matrix[0][0].context().nvars())]
        parts = [rational.univariate(x.compose(*line)) for x in factors.values()]
        product = math.prod(parts, start=rational.univariate(n**0))
        if all(x.degree() > 0 for x in parts) and product.gcd(product.derivative()).is_one():
            break
    on_line = [[rational.univariate(x.compose(*line)) for x in row] for row in matrix]
    determinant, exponents = matrices.determinant(on_line), Counter[str]()
    for name, part in zip(factors, parts, strict=True):
        while not determinant % part:
            determinant //= part
            exponents[name] += 1
    return exponents


def _horner(
    terms: Sequence[tuple[Sequence[int], fmpq]], point: Sequence[Wire], first: int = 0
) -> Wire:
    """Record terms that are in descending order, and agree in the variables before the `first`."""
    if not terms or first == len(point):
        return point[0].circuit.constant(terms[0][1] if terms else 0)
    total, x, above = point[0] * 0, point[first], int(terms[0][0][first])
    for power, group in itertools.groupby(terms, lambda term: int(term[0][first])):
        total = total * x ** (above - power) + _horner([*group], point, first + 1)
        above = power
    return total * x**above
