"""Records the tapes of a field, of a family of continued fractions, and of a single walk.

The first two do the symbolic work of a whole search once. Each gives None where doubles cannot hold
its constants, or where its polynomials are too long to be worth it.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from flint import fmpq, fmpq_mpoly, fmpz, fmpz_mat, fmpz_poly

from modulon.cmf.expressions import rational
from modulon.cmf.expressions.rational import RationalFunction
from modulon.cmf.fields.explicit import over_one_denominator
from modulon.cmf.fields.hypergeometric import HypergeometricRule
from modulon.cmf.fields.reading import Reading
from modulon.cmf.fields.trajectory import Quotient, Rule
from modulon.cmf.tape.circuit import Wire
from modulon.cmf.tape.tape import Move, Recorder, Tape, WireMatrix
from modulon.cmf.walks import matrices
from modulon.cmf.walks.walk import Walk

_MAX_ENTRIES = 20_000  # in the matrices of all the axes: pFq up to 21F20
_MAX_TERMS = 100_000  # in all the polynomials of a tape
_MAX_TERM_PAIRS = 1_000_000  # in one product, while a matrix is inverted

Terms = Sequence[tuple[Sequence[int], fmpq]]


@contextmanager
def _none_if_impossible() -> Iterator[None]:
    """Make a decorated function give None for a tape too large, or a singular matrix."""
    with suppress(OverflowError, ZeroDivisionError):
        yield


@_none_if_impossible()
def field_tape(rule: Rule, reading: Reading) -> Tape | None:
    """Record a field, in its own coordinates. There is no tape if some matrix has no inverse."""
    n_axes = len(rule.axes)
    if n_axes * rule.size**2 > _MAX_ENTRIES:
        raise OverflowError("the matrices are too large")
    recorder = _PolynomialRecorder(rule.size, n_axes, n_axes)
    edges = []
    for axis in range(n_axes):
        if isinstance(rule, HypergeometricRule):
            up, down = _hypergeometric_edge(recorder, rule, axis)
        else:
            forward = rule.unit_step(axis, 1, rational.ring(rule.axes).gens())
            up, down = recorder.move(forward), recorder.move(inverse_of(forward))
        if reading.inverse_transpose:
            up, down = (Move([*zip(*m, strict=True)], under) for m, under in (down, up))
        edges.append((up, down))
    rows, columns = map(recorder.integers, (reading.rows, reading.columns))
    return recorder.finish(rows, columns, edges)


@_none_if_impossible()
def family_tape(a: RationalFunction, b: RationalFunction) -> Tape | None:
    """Record a family, in the variables of a and b. The first, n, starts at 0 and steps by 1."""
    n, *coefficients = a.numerator.context().gens()
    recorder = _PolynomialRecorder(2, 1, 1 + len(coefficients))
    zero, one = recorder.circuit.zero, recorder.circuit.one
    top, bottom = map(recorder.factored, a)
    a, b = (RationalFunction(*(x.compose(n + 1, *coefficients) for x in term)) for term in (a, b))
    nothing, unit = (RationalFunction(n * 0 + k, n**0) for k in (0, 1))
    step = recorder.move(over_one_denominator([[nothing, b], [unit, a]]))
    columns = [[zero, zero], [one, one]]
    return recorder.finish([[bottom, top], [zero, bottom]], columns, [(step, None)])


@_none_if_impossible()
def walk_tape(walk: Walk) -> Tape | None:
    """Record one walk, without its poles. The one coordinate starts at 0 and steps by 1."""
    recorder = _PolynomialRecorder(walk.step.size, 1, 1)
    divisor = _divisor([c for row in walk.step.matrix for entry in row for c in entry.coeffs()])

    def value(entry: fmpz_poly) -> Wire:
        terms = [((k,), fmpq(c, divisor)) for k, c in enumerate(entry.coeffs()) if c]
        return recorder.horner(terms[::-1], recorder.scaled)

    step = Move([[*map(value, row)] for row in walk.step.matrix], [])
    rows, columns = map(recorder.integers, (walk.rows, walk.columns))
    return recorder.finish(rows, columns, [(step, None)])


def _hypergeometric_edge(
    recorder: Recorder, rule: HypergeometricRule, axis: int
) -> tuple[Move, Move]:
    """Record the rule's own formulas, which stay unexpanded, and their denominators' factors."""
    lower = recorder.point
    upper = [x + 1 if k == axis else x for k, x in enumerate(lower)]
    unit, a = recorder.unit, recorder.scaled[axis]
    xs, ys = recorder.scaled[: rule.p], recorder.scaled[rule.p :]
    is_x = axis < rule.p
    shifts = [y if k == axis else y - unit for k, y in enumerate(ys, rule.p)]

    direct = [a]
    if rule.size < max(rule.p, rule.q + 1):
        direct.append(sum(shifts, recorder.circuit.zero) - sum(xs, recorder.circuit.zero))
    inverse = [a, *(shift - a for shift in shifts)] if is_x else [x - a for x in xs]
    return (
        Move(rule.unit_step(axis, 1, lower).entries, direct if is_x else inverse),
        Move(rule.unit_step(axis, -1, upper).entries, inverse if is_x else direct),
    )


class _PolynomialRecorder(Recorder):
    """This recorder also takes FLINT's integers and polynomials."""

    _n_terms = 0

    def integers(self, matrix: fmpz_mat) -> WireMatrix:
        divisor = _divisor(matrix.entries())
        return [[self.circuit.wire(fmpq(x, divisor)) for x in row] for row in matrix.tolist()]

    def move(self, matrix: Quotient[fmpq_mpoly]) -> Move:
        factors = []
        for factor, power in matrix.denominator.factor()[1]:
            degree, common = factor.total_degree(), math.lcm(*(int(c.q) for c in factor.coeffs()))
            terms = [((*powers, degree - sum(powers)), c * common) for powers, c in factor.terms()]
            factors += [self.horner(terms, [*self.scaled, self.unit])] * int(power)
        return Move([[*map(self.factored, row)] for row in matrix.entries], factors)

    def factored(self, polynomial: fmpq_mpoly) -> Wire:
        """Record a polynomial as the product of its factors.

        Entries often share factors, and a product loses fewer digits than its expansion.
        """
        self._n_terms += len(polynomial)
        if self._n_terms > _MAX_TERMS:
            raise OverflowError("the polynomials are too long")
        constant, factors = polynomial.factor()
        product = self.circuit.wire(constant)
        for factor, power in factors:
            product *= self.horner([*factor.terms()], self.point) ** int(power)
        return product

    def horner(self, terms: Terms, variables: Sequence[Wire], first: int = 0) -> Wire:
        """Record a polynomial by Horner's rule.

        The terms are in descending order, and agree in the variables before the `first`.
        """
        if not terms or first == len(variables):
            return self.circuit.wire(terms[0][1] if terms else 0)
        total, x, above = self.circuit.zero, variables[first], int(terms[0][0][first])
        for power, group in itertools.groupby(terms, lambda term: int(term[0][first])):
            total = total * x ** (above - power) + self.horner([*group], variables, first + 1)
            above = power
        return total * x**above


def _divisor(integers: Sequence[fmpz]) -> int:
    """Give a power of two that leaves none of the integers above 2^64."""
    return 1 << max(0, max((int(x.bit_length()) for x in integers), default=0) - 64)


def inverse_of(matrix: Quotient[fmpq_mpoly]) -> Quotient[fmpq_mpoly]:
    """Invert by Gauss-Jordan in lowest terms. In many variables Bareiss's minors are too long."""
    size, one = len(matrix.entries), matrix.denominator**0
    sides = zip(matrix.entries, matrices.identity(size, matrix.denominator), strict=True)
    rows = [[RationalFunction(x, one) for x in left + right] for left, right in sides]
    for k in range(size):
        candidates = [i for i in range(k, size) if rows[i][k].numerator]
        if not candidates:
            raise ZeroDivisionError("the matrix is singular")
        source = min(candidates, key=lambda i: len(rows[i][k].numerator))
        rows[k], rows[source] = rows[source], rows[k]
        reciprocal = RationalFunction(*rows[k][k][::-1])
        pivot = rows[k] = [_product(x, reciprocal) for x in rows[k]]
        for i in {*range(size)} - {k}:
            multiple = [_product(x, rows[i][k]) for x in pivot]
            rows[i] = [*map(_difference, rows[i], multiple)]
    return over_one_denominator([row[size:] for row in rows])


def _product(x: RationalFunction, y: RationalFunction) -> RationalFunction:
    return RationalFunction.reduced(*map(_times, x, y))


def _difference(x: RationalFunction, y: RationalFunction) -> RationalFunction:
    [[left, right]], common = over_one_denominator([[x, y]])
    return RationalFunction.reduced(left - right, common)


def _times(x: fmpq_mpoly, y: fmpq_mpoly) -> fmpq_mpoly:
    if len(x) * len(y) > _MAX_TERM_PAIRS:
        raise OverflowError("the polynomials are too long")
    return x * y
