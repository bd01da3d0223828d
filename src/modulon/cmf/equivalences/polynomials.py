"""The polynomial solutions of a first-order recurrence for the four entries of a 2 x 2 matrix.

A solution is fixed by its entries at one integer. It has degree D if its differences of order D + 1
vanish, which is a linear system in only those four unknowns. That system's numbers are far longer
than its solution's, so it is solved modulo primes.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, count
from typing import NamedTuple, TypeVar

from flint import fmpq_mat, fmpz, fmpz_mat, fmpz_poly, nmod_mat

Entry = TypeVar("Entry", int, fmpz_poly)

N_WINDOWS = 3
"""The differences are taken at this many integers in a row. At fewer they may vanish by chance."""

_PRIME = 2**62 - 57


class Step(NamedTuple):
    """It takes the entries u at one integer to matrix u / divisor at the next."""

    matrix: fmpz_mat
    divisor: fmpz


def solutions(steps: Sequence[Step], start: int, *, prove: bool) -> list[list[fmpz_poly]]:
    """Return a basis of the solutions of degree up to len(steps) - `N_WINDOWS`, lowest first.

    The steps begin at the integer `start`. Unless `prove` is set, it returns nothing if no solution
    is invertible modulo one large prime.
    """
    witness = _kernel(steps, _PRIME)
    has_inverse = any((p * s - q * r) % _PRIME for p, q, r, s in combinations_of(witness))
    if not (has_inverse or (prove and witness)):
        return []
    degree = len(steps) - N_WINDOWS
    for vectors in _lifted_kernels(steps):
        if nmod_mat([*witness, *vectors], _PRIME).rank() == len(witness):
            basis = [_interpolated(vector, steps, start) for vector in vectors]
            if all(entry.degree() <= degree for entry in chain(*basis)):
                break
    if len(basis) < 2:
        return basis
    powers = range(degree, -1, -1)
    echelon = fmpz_mat([[entry[k] for k in powers for entry in u] for u in basis]).rref()[0]
    return [[fmpz_poly(row[k::4][::-1]) for k in range(4)] for row in echelon.tolist()[::-1]]


def combinations_of(basis: list[list[Entry]]) -> Iterator[list[Entry]]:
    """Yield matrices of a span, of which one is invertible if any in the span is."""
    yield from basis
    for pair in combinations(basis, 2):
        yield [x + y for x, y in zip(*pair, strict=True)]


def _kernel(steps: Sequence[Step], prime: int) -> list[list[int]]:
    """Find the first entries for which the differences vanish modulo a prime, in echelon form."""
    order = len(steps) - N_WINDOWS + 1
    product = nmod_mat(4, 4, [int(k % 5 == 0) for k in range(16)], prime)
    weights, weight = [1] + [0] * (N_WINDOWS - 1), 1
    sums = [product * x for x in weights]
    for index, step in enumerate(steps):
        product, divisor = nmod_mat(step.matrix, prime) * product, step.divisor % prime
        weight = weight * (index - order) // (index + 1)
        weights = [weight % prime, *weights[:-1]]
        sums = [total * divisor + product * x for total, x in zip(sums, weights, strict=True)]
    rows = nmod_mat(4 * N_WINDOWS, 4, [x for total in sums for x in total.entries()], prime)
    kernel, nullity = rows.nullspace()
    return [[*map(int, column)] for column in kernel.transpose().tolist()[:nullity]]


def _lifted_kernels(steps: Sequence[Step]) -> Iterator[list[list[fmpz]]]:
    """Yield guesses at the kernel over the integers, from ever more primes."""
    best: tuple[int, ...] = (5,)
    for prime in (x for x in count(_PRIME - 2, -2) if fmpz(x).is_prime()):
        kernel = _kernel(steps, prime)
        # At an unlucky prime the kernel is larger, or its vectors end sooner.
        shape = len(kernel), *(-max(k for k in range(4) if u[k]) for u in kernel)
        if shape < best:
            best, known, modulus, next_try = shape, kernel, prime, 0
        elif shape == best:
            unit = modulus * pow(modulus, -1, prime)
            modulus *= prime
            rows = zip(known, kernel, strict=True)
            known = [
                [(x + (y - x) * unit) % modulus for x, y in zip(*r, strict=True)] for r in rows
            ]
        if modulus.bit_length() >= next_try:
            next_try = modulus.bit_length() * 5 // 4
            yield [_shortest_multiple(vector, modulus) for vector in known]


def _shortest_multiple(vector: list[int], modulus: int) -> list[fmpz]:
    """Reconstruct a vector of coprime integers from a multiple of it whose last term is 1."""
    last = max(k for k in range(4) if vector[k])
    others = [[modulus * (j == k) for j in range(4)] for k in range(4) if k != last]
    shortest: list[fmpz] = fmpz_mat([vector, *others]).lll().tolist()[0]
    return shortest


def _interpolated(first: list[fmpz], steps: Sequence[Step], start: int) -> list[fmpz_poly]:
    """Return the polynomials through a solution's values, times a number."""
    value = fmpq_mat(4, 1, first)
    entries = value.entries()
    for step in steps:
        value = step.matrix * value / step.divisor
        entries += value.entries()
    values = fmpq_mat(len(steps) + 1, 4, entries).numer_denom()[0].tolist()
    weights = (fmpz((-1) ** index * math.comb(len(steps), index)) for index in count())
    return _lagrange(
        [[x * w for x in row] for row, w in zip(values, weights, strict=False)], start
    )[0]


def _lagrange(rows: list[list[fmpz]], start: int) -> tuple[list[fmpz_poly], fmpz_poly]:
    """Add up rows[j] / (n - start - j), and return the numerators and the denominator."""
    if len(rows) == 1:
        return [fmpz_poly([entry]) for entry in rows[0]], fmpz_poly([-start, 1])
    half = len(rows) // 2
    low, below = _lagrange(rows[:half], start)
    high, above = _lagrange(rows[half:], start + half)
    return [x * above + y * below for x, y in zip(low, high, strict=True)], below * above
