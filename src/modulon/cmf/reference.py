"""Walks and delta as they are defined, in Python integers. The back ends are tested against it."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

Polynomial = Sequence[int]  # constant term first
Term = Callable[[int], int | Fraction]


def product(step: Sequence[Sequence[Polynomial]], start: int, stop: int) -> list[list[int]]:
    """Return T(start) T(start + 1) ... T(stop - 1) for a matrix T of integer polynomials."""
    indices = range(len(step))
    total = [[int(i == j) for j in indices] for i in indices]
    for n in range(start, stop):
        t = [[sum(c * n**k for k, c in enumerate(entry)) for entry in row] for row in step]
        total = [[sum(row[k] * t[k][j] for k in indices) for j in indices] for row in total]
    return total


def convergent(a: Term, b: Term, depth: int) -> Fraction:
    """Return a(0) + b(1)/(a(1) + b(2)/(a(2) + ... + b(depth)/a(depth)))."""
    p_before, p, q_before, q = map(Fraction, (1, a(0), 0, 1))
    for n in range(1, depth + 1):
        p_before, p = p, a(n) * p + b(n) * p_before
        q_before, q = q, a(n) * q + b(n) * q_before
    return p / q


def delta(value: Fraction, limit: Fraction) -> float:
    """Return the delta for which |p/q - limit| = q^-(1 + delta), with p/q in lowest terms."""
    error = abs(value - limit)
    log_error = math.log(error.numerator) - math.log(error.denominator)
    return -1 - log_error / math.log(value.denominator)


def blind_delta(a: Term, b: Term, depth: int) -> float:
    """Return delta with the convergent at twice the depth standing in for the limit."""
    return delta(convergent(a, b, depth), convergent(a, b, 2 * depth))
