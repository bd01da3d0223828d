"""A walk's exact values at some depths, and the growth of q and of the error that they show."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
from flint import fmpz, fmpz_mat
from numpy.typing import NDArray

from modulon.cmf.walks import matrices, products
from modulon.cmf.walks.product_tree import primitive
from modulon.cmf.walks.walk import Walk
from modulon.device import registry

Floats: TypeAlias = NDArray[np.float64]

_N_DEPTHS, _SPAN = 32, 64  # a fit has so many depths, and its last is so many times its first
# Errors in units of a fit's standard error, which would be right if its residuals were independent.
# Of 168 fits in many fields, one missed the sum over primes by 8 of them, and no other by over 4.
_ERROR_FACTOR = 6


class Growth(NamedTuple):
    """A logarithm grows like order * N log N if the order is not 0, and else like rate * N."""

    order: float
    rate: float
    error: float
    """The uncertainty of whichever of the two counts."""


class Samples:
    """The products of a walk to rising depths, each without its common factor."""

    def __init__(self, walk: Walk, depths: Sequence[int]) -> None:
        walk.check(depths[-1])
        self.walk, self.depths = walk, depths
        multiply = products.multiplier(walk.step, registry.host())
        product = fmpz_mat(matrices.identity(walk.step.size, 1))
        self.products: list[fmpz_mat] = []
        for first, last in pairwise([0, *depths]):
            product = primitive(product * multiply(first, last))
            self.products.append(product)
        read = (walk.rows * product * walk.columns for product in self.products)
        self.values = [(matrix[0, 0], matrix[1, 1]) for matrix in read]
        """p and q, not in lowest terms."""
        self.halfway = sum(2 * depth <= depths[-1] for depth in depths) - 1
        """The index of the last depth that is at most half of the greatest."""

    @staticmethod
    def for_a_fit(walk: Walk, depth: int) -> "Samples":
        depths = np.geomspace(depth / _SPAN, depth, _N_DEPTHS).round().astype(int)
        return Samples(walk, np.unique(depths).tolist())

    def log_error(self, index: int) -> float:
        """Return the logarithm of the distance from one value to the last."""
        return log_distance(self.values[index], self.values[-1])

    def decay(self) -> Growth | None:
        """Fit minus the logarithm of the error, unless p/q repeats."""
        count = self.halfway + 1
        logs = [-self.log_error(index) for index in range(count)]
        return _growth(self.depths[:count], logs) if all(map(math.isfinite, logs)) else None

    def growth_of_q(self, *, is_factorial: bool | None) -> Growth:
        """Fit the logarithm of q in lowest terms. By default the fit tells if it is factorial."""
        logs = [log_largest(p, q) - log_largest(p.gcd(q)) for p, q in self.values]
        return _growth(self.depths, logs, is_factorial)


def _growth(
    depths: Sequence[int], logs: Sequence[float], is_factorial: bool | None = None
) -> Growth:
    """Fit logarithms whose noise grows like sqrt(N), as that of a sum over primes does."""
    n = np.array(depths, float)
    if is_factorial is not False:
        order, error = _first_term([n * np.log(n), n, np.log(n), n**0], logs, np.sqrt(n))
        if is_factorial or order > max(error, 1 / _SPAN):
            return Growth(order, math.inf, error)
    return Growth(0, *_first_term([n, np.log(n), n**0], logs, np.sqrt(n)))


def _first_term(terms: list[Floats], logs: Sequence[float], noise: Floats) -> tuple[float, float]:
    """Return the least-squares coefficient of the first of some terms, and its error."""
    weighted, measured = np.divide(terms, noise).T, np.divide(logs, noise)
    solver = np.linalg.pinv(weighted)
    fitted = solver @ measured
    scatter = np.sqrt(np.mean((measured - weighted @ fitted) ** 2))
    return float(fitted[0]), float(_ERROR_FACTOR * scatter * np.linalg.norm(solver[0]))


def log_distance(first: tuple[fmpz, fmpz], second: tuple[fmpz, fmpz]) -> float:
    """Measure the angle between two pairs (p, q), so q may be 0. It is not finite if that is 0."""
    (x, y), (p, q) = first, second
    return log_largest(x * q - y * p) - log_largest(x, y) - log_largest(p, q)


def log_largest(*numbers: fmpz) -> float:
    """Return the logarithm of the largest modulus."""
    largest = int(max(map(abs, numbers)))
    return math.log(largest) if largest else -math.inf
