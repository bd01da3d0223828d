"""Computes with numbers of one double or two, with the very roundings of double_word.h."""

import math
import struct
from typing import NamedTuple

Real = tuple[float, float]  # a high word and a low one, which arithmetic in one word ignores


def fused(a: float, b: float, c: float) -> float:
    """Give a b + c, rounded once."""
    if not (math.isfinite(a) and math.isfinite(b) and a and b and c):
        return a * b + c
    if not math.isfinite(c):
        return c
    (x, under_x), (y, under_y), (z, under_z) = (float(v).as_integer_ratio() for v in (a, b, c))
    top = x * y * under_z + z * under_x * under_y
    try:
        return top / (under_x * under_y * under_z)
    except OverflowError:
        return math.inf if top > 0 else -math.inf


def negated(x: Real) -> Real:
    return -x[0], -x[1]


def scaled(x: Real, power_of_two: float) -> Real:
    return x[0] * power_of_two, x[1] * power_of_two


def _two_sum(a: float, b: float) -> Real:
    total = a + b
    of_b = total - a
    return total, (a - (total - of_b)) + (b - of_b)


def _product(a: Real, b: Real) -> Real:
    high = a[0] * b[0]
    return high, fused(a[1], b[0], fused(a[0], b[1], fused(a[0], b[0], -high)))


class Arithmetic(NamedTuple):
    words: int

    def fused(self, a: Real, b: Real, c: Real) -> Real:
        if self.words == 1:
            return fused(a[0], b[0], c[0]), 0.0
        product, rest = _product(a, b)
        high, low = _two_sum(product, c[0])
        return _two_sum(high, low + (rest + c[1]))

    def times(self, a: Real, b: Real) -> Real:
        if self.words == 1:
            return a[0] * b[0], 0.0
        product, rest = _product(a, b)
        high = product + rest
        return high, rest - (high - product)

    def inverse(self, x: Real) -> Real:
        y = 1 / x[0], 0.0
        return y if self.words == 1 else self.fused(y, self.fused(negated(x), y, (1.0, 0.0)), y)

    def inverse_root(self, x: Real) -> Real:
        if not math.isfinite(x[0]):
            return math.nan, math.nan
        [bits] = struct.unpack("<Q", struct.pack("<d", x[0]))
        [guess] = struct.unpack("<d", struct.pack("<Q", 0x5FE6EB50C7B537A9 - (bits >> 1)))
        y, half_x = (guess, 0.0), scaled(x, 0.5)
        for each in [Arithmetic(1)] * 4 + [self] * (self.words - 1):
            y = each.fused(y, each.fused(negated(each.times(half_x, y)), y, (0.5, 0.0)), y)
        return y
