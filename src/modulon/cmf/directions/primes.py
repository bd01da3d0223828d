"""How the primes of a walk's determinant grow, once the common factor has left the product.

Let P be the product of N steps, divided by the gcd of the rows that are read. The *excess* of a
prime p is its exponent in det P. For p above sqrt(N), the excess changes only at the steps that are
singular modulo p. A factor a n + b of the determinant has those where N / p is near a multiple of
1 / a, so the excess is a step function d(N / p), and by the prime number theorem

    log |det P| / N  tends to the integral of d(x) / x^2.

The function depends on p only through its residue modulo the denominators of the start, and it
soon repeats, most often with period 1. So one walk modulo a power of one prime shows all of it. If
it rises by k in each unit of x instead, log |det P| grows like k N log N. A few small primes, such
as those of z, have an excess that grows like N, which adds to the limit.
"""

import math
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import count, islice, pairwise
from typing import TypeAlias

import numpy as np
from flint import fmpz, fmpz_mat
from numpy.typing import NDArray

from modulon.cmf.directions.samples import Floats, Growth, Samples
from modulon.cmf.walks import matrices, products
from modulon.cmf.walks.backends.protocol import ProductRequest
from modulon.cmf.walks.walk import Walk
from modulon.device import registry

Factor: TypeAlias = tuple[int, int]
"""The factor a n + b as (a, b), with a above 0."""
Integers: TypeAlias = NDArray[np.int64]

# By chance, about one value in p of the excess falls short, so smaller primes mislead too often.
LEAST_PRIME = 128
MAX_PRIME = 1 << 17  # three periods of so many steps take about a second
# An error of p^k in P multiplies it on the left by a matrix within p^(k - excess) of the identity.
# That changes no later excess, so errors do not add up and these few digits serve to the end.
_GUARD_DIGITS = 8
# A small prime's excess has a term in log N, which was seen to move it by up to 11 for each row.
_EXCESS_NOISE = 16
_PERIODS = 1, 2  # the second was seen only above size 2, where it is common at z = -1
_TAIL_PERIODS = 256  # the integral over later periods has a closed form, to 1e-8


def large_primes(
    walk: Walk, factors: Sequence[Factor], modulus: int, *, n_primes: int, n_periods: int
) -> Growth | None:
    """Integrate the excess over x = 0 to 1 and some periods more, from primes of each residue.

    It is None if the primes would be too large, or if the excess is seen not to repeat.
    """
    if not factors:
        return Growth(0, 0, 0)
    # One prime cannot tell a longer period from falling short by chance, so it assumes one.
    periods = _PERIODS if n_primes > 1 else [_PERIODS[walk.step.size > 2]]
    sums = []
    for residue in (k for k in range(modulus) if math.gcd(k, modulus) == 1):
        for period in periods:
            end = 1 + period * n_periods
            found = [*islice(_suitable_primes(factors, residue, modulus, end), n_primes)]
            if len(found) < n_primes:
                return None
            # A factor that telescopes has other places for each prime, though it changes no excess.
            places = np.array(sorted({*range(1, end + 1)}.union(*(cuts for _, cuts in found))))
            excesses = np.sort([_excesses_after(places, walk, *each) for each in found], axis=0)
            if n_primes == 1 or _repeats(places, excesses[-1], period):
                sums.append(_integral(places, excesses, period, walk.step.size))
                break
        else:
            return None
    return Growth(*map(float, np.mean(sums, axis=0)))


def _suitable_primes(
    factors: Sequence[Factor], residue: int, modulus: int, end: int
) -> Iterator[tuple[int, dict[float, int]]]:
    """Give primes that are large enough to keep the singular steps of different places apart.

    Each comes with a depth just past each place x up to `end` at which its excess may change. Its
    square divides no factor so early.
    """
    least = max(LEAST_PRIME, *((end + 1) * a + abs(b) for a, b in factors))
    least = max(least, max(factors)[0] ** 2 // modulus)
    while least < MAX_PRIME:
        prime = next(n for n in count(least + (residue - least) % modulus, modulus) if _is_prime(n))
        singular = _singular_steps(factors, prime, end)
        if all(max(left) < min(right) for left, right in pairwise(singular.values())):
            yield prime, {x: max(steps) + 1 for x, steps in singular.items() if x <= end}
            least = prime + 1
        else:
            least = prime * 5 // 4


def _is_prime(n: int) -> bool:
    return bool(fmpz(n).is_prime())


def _singular_steps(factors: Sequence[Factor], prime: int, end: int) -> dict[float, list[int]]:
    """Group the n with a n + b = k p by their place k / a, up to the first after `end`."""
    steps = defaultdict(list)
    for a, b in factors:
        first = -b * pow(a, -1, prime) % prime
        for n in range(first, (end + 2) * prime, prime):
            steps[(a * n + b) // prime / a].append(n)
    places = sorted(steps)
    return {x: steps[x] for x in places[: sum(x <= end for x in places) + 1]}


def _excesses_after(places: Floats, walk: Walk, prime: int, cuts: dict[float, int]) -> Integers:
    own = np.array([0, *_excesses(walk, prime, [*cuts.values()])])
    return own[np.searchsorted([*cuts], places, side="right")]


def _excesses(walk: Walk, prime: int, depths: Sequence[int]) -> Iterator[int]:
    """Give the excess of one prime at each of some depths, from a walk modulo its powers."""
    size, base = walk.step.size, fmpz(prime)
    [segments] = products.factor_lists([ProductRequest(walk.step, [0, *depths])], registry.host())
    product = fmpz_mat(matrices.identity(size, 1))
    for segment in segments:
        product = reduce(operator.mul, segment, product)
        product /= base ** valuation(product.entries(), base)
        exponent = valuation([product.det()], base)
        yield exponent - size * valuation((walk.rows * product).entries(), base)
        power = base ** (exponent + _GUARD_DIGITS)
        product = fmpz_mat(size, size, [x % power for x in product.entries()])


def valuation(numbers: Sequence[fmpz], base: fmpz) -> int:
    """Return the exponent of the highest power that divides them all. One must not be 0."""
    exponent, stride = 0, 1
    while stride:
        power = base ** (exponent + stride)
        if any(x % power for x in numbers):
            stride //= 2
        else:
            exponent, stride = exponent + stride, 2 * stride
    return exponent


def _repeats(places: Floats, excess: Integers, period: int) -> bool:
    """Tell whether the excess in the last period is that in the one before, plus a constant."""
    middles = (places[:-1] + places[1:]) / 2
    last = np.flatnonzero(middles > places[-1] - period)
    rises = excess[last] - excess[np.searchsorted(places, middles[last] - period) - 1]
    return bool(np.ptp(rises) == 0)


def _integral(places: Floats, excesses: Integers, period: int, size: int) -> Growth:
    """Integrate the largest excess over x^2. Each column has the rising values after one place."""
    last = int(np.searchsorted(places, places[-1] - period))
    later = places[last:, None] / period + np.arange(_TAIL_PERIODS)
    minus_digamma = (1 / later).sum(axis=1) - np.log(later[:, -1] + 1 / 2)
    weights = -np.concatenate([np.diff(1 / places[: last + 1]), np.diff(minus_digamma) / period])
    largest = excesses[-1]
    # A value that two primes reach is trusted. A single prime may have fallen short anywhere.
    error = (largest - excesses[-2])[:-1] @ weights if len(excesses) > 1 else size * weights.max()
    if size > 2:  # about one such walk in 500 has a late period that falls short for every prime
        error += size / places[-1] ** 2
    order = (largest[-1] - largest[last]) / period
    return Growth(order, largest[:-1] @ weights, 0 if order else error)


def small_primes(samples: Samples, denominators: dict[int, int]) -> Growth:
    """Add up the excesses that grow like N, from the second half of an exact walk.

    Each prime comes with a denominator. Its slope is exact if only one such fraction fits it.
    """
    rate = error = 0.0
    size, half = samples.walk.step.size, samples.halfway
    n_steps = samples.depths[-1] - samples.depths[half]
    ends = samples.products[half], samples.products[-1]
    parts = [(x.det(), (samples.walk.rows * x).entries()) for x in ends]
    noise = _EXCESS_NOISE * size / n_steps
    for prime, denominator in denominators.items():
        base = fmpz(prime)
        before, after = (valuation([det], base) - size * valuation(x, base) for det, x in parts)
        slope = (after - before) / n_steps
        rounded = round(slope * denominator) / denominator
        distance = abs(slope - rounded)
        rate += (rounded if distance <= noise else slope) * math.log(prime)
        if not distance <= noise < 1 / denominator - distance:
            error += (noise + min(distance, noise)) * math.log(prime)
    return Growth(0, rate, error)
