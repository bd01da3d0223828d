"""The product of a walk's steps in balls, and the time that it takes."""

from flint import arb_mat

from modulon.cmf.walks import matrices, products
from modulon.cmf.walks.backends.protocol import ProductRequest
from modulon.cmf.walks.product_tree import multiply
from modulon.cmf.walks.steps import Step
from modulon.device import registry

_SEGMENT_BITS = 1 << 25  # of the exact factors that are held at one time


def in_balls(step: Step, start: int, stop: int) -> arb_mat:
    """Return T(start) ... T(stop - 1) up to a factor, at the working precision."""
    length = max(1, _SEGMENT_BITS // step.bound_bits(stop))
    parts = []
    with products.kernel_unchanged():
        for first in range(start, stop, length):
            request = ProductRequest(step, [first, min(first + length, stop)])
            [[factors]] = products.factor_lists([request], registry.host())
            parts.append(multiply([*map(arb_mat, factors)]))
    return multiply(parts)


def seconds(step: Step, depth: int, bits: int) -> float:
    """Estimate the time of `in_balls` to a depth."""
    step_bits = matrices.bound_bits(step.matrix, depth)
    return float(depth * (step_bits + 8) * 1e-8 * (1 + (bits / 20_000) ** 0.5) * step.size**3 / 8)
