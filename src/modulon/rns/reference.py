"""The residue number system in Python integers: the definitions, and the `python` device."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

from modulon.rns.programs.bytecode import interpret
from modulon.rns.programs.route import Route

R = 2**32

Matrix = list[list[int]]

ELEMENTWISE: dict[str, Callable[[int, int, int], int]] = {
    "add": lambda a, b, p: (a + b) % p,
    "subtract": lambda a, b, p: (a - b) % p,
    "multiply": lambda a, b, p: a * b % p,
    "montgomery_multiply": lambda a, b, p: a * b * pow(R, -1, p) % p,
    "negate": lambda a, _, p: -a % p,
    "to_montgomery": lambda a, _, p: a * R % p,
    "from_montgomery": lambda a, _, p: a * pow(R, -1, p) % p,
    "power": lambda a, exponent, p: pow(a, exponent, p),
    "reduce": lambda a, _, p: a % p,
    "montgomery_reduce": lambda a, _, p: a * pow(R, -1, p) % p,
}


def encode(value: int, primes: Sequence[int]) -> list[int]:
    return [value % p for p in primes]


def mixed_radix(residues: Sequence[int], primes: Sequence[int]) -> list[int]:
    """Find Garner's digits: x = d_0 + d_1 p_0 + d_2 p_0 p_1 + ..., with 0 <= d_k < p_k."""
    digits = []
    value, place = 0, 1
    for residue, p in zip(residues, primes, strict=True):
        digits.append((residue - value) * pow(place, -1, p) % p)
        value += digits[-1] * place
        place *= p
    return digits


def decode(residues: Sequence[int], primes: Sequence[int], signed: bool) -> int:
    """Find the x in [0, M), or in [-M/2, M/2), with these residues. M is the primes' product."""
    return from_mixed_radix(mixed_radix(residues, primes), primes, signed)


def from_mixed_radix(digits: Sequence[int], primes: Sequence[int], signed: bool) -> int:
    value, modulus = 0, 1
    for digit, p in zip(digits, primes, strict=True):
        value += digit * modulus
        modulus *= p
    return value - modulus if signed and 2 * value >= modulus else value


def matmul(a: Matrix, b: Matrix, p: int) -> Matrix:
    return [
        [sum(map(int.__mul__, row, column)) % p for column in zip(*b, strict=True)] for row in a
    ]


def walk(route: Route, shift: Sequence[int], p: int) -> tuple[Matrix, int]:
    """Return T(shift) T(shift + direction) ... modulo p, and the steps taken before any pole."""
    m = route.program.m
    product = [[int(i == j) for j in range(m)] for i in range(m)]
    for t in range(route.depth):
        x = [coordinate % p for coordinate in route.point(shift, t)]
        try:
            entries = interpret(route.program, x, route.constants, lambda value: pow(value, -1, p))
        except ValueError:
            return [[0] * m for _ in range(m)], t
        product = matmul(product, [entries[i : i + m] for i in range(0, m * m, m)], p)
    return product, route.depth


def scores(route: Route, shift: Sequence[int], depth: int) -> tuple[float, float]:
    """Return the log of the Frobenius norm of the exact product P, and |P[0][1] / P[0][0]|."""
    m = route.program.m
    product = [[Fraction(i == j) for j in range(m)] for i in range(m)]
    for t in range(depth):
        x, constants = [*map(Fraction, route.point(shift, t))], [*map(Fraction, route.constants)]
        step = interpret(route.program, x, constants, lambda value: 1 / value)
        product = [
            [sum(map(Fraction.__mul__, row, step[j::m]), Fraction()) for j in range(m)]
            for row in product
        ]
    square = sum((entry**2 for row in product for entry in row), Fraction())
    log_norm = (log_magnitude(square.numerator) - log_magnitude(square.denominator)) / 2
    above, below = product[0][1] if m > 1 else 0, product[0][0]
    return log_norm, abs(ratio(above, below)) if below else math.inf


def sign(value: int) -> int:
    return (value > 0) - (value < 0)


def log_magnitude(value: int) -> float:
    return math.log(abs(value)) if value else -math.inf


def ratio(numerator: int | Fraction, denominator: int | Fraction) -> float:
    """Divide as IEEE arithmetic would, with an infinity or NaN in place of an error."""
    try:
        return float(numerator / denominator)
    except (OverflowError, ZeroDivisionError):
        if numerator == 0:
            return math.nan
        return math.inf if (numerator < 0) == (denominator < 0) else -math.inf
