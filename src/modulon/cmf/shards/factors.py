"""Factors the denominators and the determinants of a field's matrices."""

from functools import lru_cache

from flint import fmpq_mpoly

from modulon.cmf.expressions import rational
from modulon.cmf.fields.trajectory import Rule
from modulon.cmf.walks.matrices import Matrix, content, divide, transpose
from modulon.errors import InputError

# FLINT factors a polynomial of this degree and so many terms in a few seconds.
MAX_DEGREE = 128
MAX_TERMS = 20_000
MAX_BITS = 1 << 23  # in all its coefficients
MAX_TERM_PRODUCTS = 100_000_000  # for one determinant, which then takes a few seconds


def factors_of(rule: Rule) -> tuple[fmpq_mpoly, ...]:
    """Return the irreducible polynomials on whose zeros a step forward is undefined or singular.

    They include 0 if a matrix is singular everywhere.
    """
    factors = _factors(rule)
    if factors is None:
        raise InputError(
            "the field is too large to find its hyperplanes: a denominator or a determinant may "
            f"have degree {MAX_DEGREE}, {MAX_TERMS:,} terms and {MAX_BITS:,} bits"
        )
    return factors


@lru_cache(maxsize=16)
def _factors(rule: Rule) -> tuple[fmpq_mpoly, ...] | None:
    """Return None if the field is too large, so that the refusal is remembered too."""
    point = rational.ring(rule.axes + rule.parameters).gens()
    found: dict[str, fmpq_mpoly] = {}
    for axis in range(len(rule.axes)):
        entries, denominator = rule.unit_step(axis, 1, point)
        if not _is_small(denominator):
            return None
        # What a column shares with the denominator would only swell the determinant.
        columns = [divide([x], content([x], denominator))[0] for x in transpose(entries)]
        if (determinant := _determinant(columns)) is None:
            return None
        poles = [factor for factor, _ in denominator.factor()[1]]
        for factor in poles:
            while determinant and not determinant % factor:
                determinant /= factor
        if not _is_small(determinant):
            return None
        zeros = [factor for factor, _ in determinant.factor()[1]] if determinant else [determinant]
        found.update((str(factor), factor) for factor in poles + zeros)
    return tuple(found.values())


def _is_small(polynomial: fmpq_mpoly) -> bool:
    n_bits = sum(coefficient.height_bits() for coefficient in polynomial.coeffs())
    is_short = len(polynomial) <= MAX_TERMS and n_bits <= MAX_BITS
    return is_short and polynomial.total_degree() <= MAX_DEGREE


def _determinant(rows: Matrix[fmpq_mpoly]) -> fmpq_mpoly | None:
    """Return the determinant up to its sign, by Bareiss's method; None if that takes too long."""
    previous, n_products = rows[0][0] ** 0, 0
    while rows:
        if not (usable := [row for row in rows if row[0]]):
            return previous * 0
        chosen = min(usable, key=lambda row: len(row[0]))
        pivot, *top = chosen
        rows = [row for row in rows if row is not chosen]
        for first, *rest in rows:
            n_products += len(pivot) * sum(map(len, rest)) + len(first) * sum(map(len, top))
        if n_products > MAX_TERM_PRODUCTS:
            return None
        rows = [
            [(pivot * x - first * y) / previous for x, y in zip(rest, top, strict=True)]
            for first, *rest in rows
        ]
        previous = pivot
    return previous
