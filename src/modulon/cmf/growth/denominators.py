"""Measuring how fast the reduced q of a fraction grows.

Let P be the product of N steps without its common factor. The error is about |det P| / q^2, so

    log q = (log |det P| - log error) / 2.

The error is known from the leading terms, so only the determinant is measured. It wanders about its
trend as a sum over primes does, by some multiple of sqrt N, and a fit over many depths evens that
out. It also shows how large the multiple is.
"""

import math
from collections.abc import Iterator
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from flint import fmpz, fmpz_mat
from numpy.typing import NDArray

from modulon.cmf.walks import products
from modulon.cmf.walks.product_tree import primitive
from modulon.cmf.walks.steps import Step
from modulon.device.base import Device

_N_DEPTHS = 128
# The error of a slope, in units of the scatter about the fit. For the term in N it was at most 2,
# against limits that are known or were measured much deeper. For that in N log N it was at most 10:
# a few primes divide P by chance, and each bends the curve smoothly.
_ERROR_FACTOR, _FACTORIAL_ERROR_FACTOR = 3, 15
# Where few primes cancel, the error is rather that of the terms in 1/N, which the fit leaves out.
# It is taken as so many times the change that the first of them makes.
_BIAS_FACTOR = 2


class Slope(NamedTuple):
    value: float
    error: float


def determinant_slope(step: Step, first: int, last: int, host: Device, *, factorial: bool) -> Slope:
    """Fit log |det P| from one depth to another. Give its term in N, or that in N log N."""
    depths = np.unique(np.geomspace(first, last, _N_DEPTHS).round().astype(int))
    logs = np.fromiter(_log_determinants(step, depths.tolist(), host), float)
    n = depths / last
    terms = [n * np.log(n)] * factorial + [n, np.log(n), np.ones_like(n)]

    def fit(basis: list[NDArray[np.float64]]) -> tuple[float, float]:
        """Return the first term's coefficient, and the scatter about the fit."""
        weighted, measured = (np.array(basis) / np.sqrt(n)).T, logs / last / np.sqrt(n)
        fitted = np.linalg.lstsq(weighted, measured, rcond=None)[0]
        return float(fitted[0]), math.sqrt(np.mean((measured - weighted @ fitted) ** 2))

    slope, scatter = fit(terms)
    bias = abs(fit([*terms, 1 / n])[0] - slope)
    factor = _FACTORIAL_ERROR_FACTOR if factorial else _ERROR_FACTOR
    return Slope(slope, max(factor * scatter, _BIAS_FACTOR * bias))


def factorial_power(step: Step, rows: fmpz_mat, depth: int, host: Device) -> float:
    """Return g, the power of N! that is left in the reduced q between a depth and four times it."""
    multiply = products.multiplier(step, host)
    early = rows * multiply(0, depth)
    late = early * multiply(depth, 4 * depth)
    return (_q_bits(late) / (4 * depth) - _q_bits(early) / depth) / 2


def _q_bits(product: fmpz_mat) -> float:
    """Return log2 of the reduced q. Where q happens to be 0, that of the depth before stands in."""
    column = int(product[1, 1] != 0)
    p, q = product[0, column], product[1, column]
    return math.log2(abs(int(q // p.gcd(q))))


def _log_determinants(step: Step, depths: list[int], host: Device) -> Iterator[float]:
    multiply = products.multiplier(step, host)
    product, total = fmpz_mat(2, 2, [1, 0, 0, 1]), 0.0
    for start, stop in pairwise([0, *depths]):
        segment = primitive(multiply(start, stop))
        determinant, product = abs(segment.det()), product * segment
        # The common factor divides that determinant, which is far shorter than the entries.
        content = reduce(fmpz.gcd, product.entries(), determinant)
        product = product / content
        total += math.log(int(determinant // content)) - math.log(int(content))
        yield total
