"""The product of a walk's steps, in balls or exactly, and the time that it takes."""

import math

from flint import arb_mat

from modulon.cmf.walks import matrices, products
from modulon.cmf.walks.backends.protocol import ProductRequest
from modulon.cmf.walks.product_tree import multiply
from modulon.cmf.walks.steps import Step
from modulon.cmf.walks.values import Value
from modulon.cmf.walks.walk import Walk
from modulon.device import registry

EXACT_BITS = 1 << 20
"""An exact product takes about as long as one in balls of this precision."""

_SEGMENT_BITS = 1 << 25  # of the exact factors that are held at one time

# The estimate was fitted to fractions of degree 1 to 20, at 480 to 330,000 bits. It reads no clock,
# so that a request has the same answer on every machine.
_SECONDS_PER_BIT = 5e-9
_OVERHEAD_BITS = 8  # a step costs as if it were this much longer
_SHORT_BITS = 2000  # up to this precision, multiplying the factors costs less than making them


def in_balls(step: Step, depth: int) -> arb_mat:
    """Return T(0) ... T(depth - 1) up to a factor, at the working precision."""
    length = max(1, _SEGMENT_BITS // step.bound_bits(depth))
    parts = []
    with products.kernel_unchanged():
        for first in range(0, depth, length):
            request = ProductRequest(step, [first, min(first + length, depth)])
            [[factors]] = products.factor_lists([request], registry.host())
            parts.append(multiply([*map(arb_mat, factors)]))
    return multiply(parts)


def value(walk: Walk, depth: int) -> Value:
    """Return p and q, but for a common factor, of a walk that has stopped moving at this depth.

    The factor may be 0 for some steps, though not for longer than the step's entries have roots.
    """
    step = walk.step
    rows = walk.rows * products.multiplier(step, registry.host())(0, depth)
    degree = max(entry.degree() for row in step.matrix for entry in row)
    for n in range(depth, depth + step.size * (degree + 1)):
        if any(Value.of(rows * walk.columns)):
            break
        rows = rows * step.at(n)
    return Value.of(rows * walk.columns)


def seconds(step: Step, depth: int, bits: int) -> float:
    """Estimate the time of `in_balls` to a depth, at a precision of so many bits."""
    walk_bits = depth * (matrices.bound_bits(step.matrix, depth) + _OVERHEAD_BITS)
    slowdown = 1 + math.log2(1 + bits / _SHORT_BITS) ** 2 / 8
    return float(walk_bits * _SECONDS_PER_BIT * slowdown * (step.size / 2) ** 3)
