"""A transform as Stockham passes, which take and leave natural order.

A pass reads an array of shape (batch, length, blocks, stride, width), transforms it along
`length`, multiplies by twiddles and writes (batch, blocks, length, stride, width). `stride` is the
product of the earlier passes' lengths and `blocks` that of the later ones. Coset offsets and the
inverse's 1/n are folded into the twiddles, so they cost no pass of their own.
"""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

from modulon.field.prime_fields import Field


class Transform(NamedTuple):
    """Evaluation on the coset of `offset`, or with `inverse` interpolation there."""

    field: Field
    offset: int = 1
    inverse: bool = False


class Twiddles(NamedTuple):
    """Row k of block b has the factor ``first * per_block**b * (per_row * cross_ratio**b)**k``."""

    first: int = 1
    per_block: int = 1
    per_row: int = 1
    cross_ratio: int = 1


@dataclass(frozen=True, eq=False)
class Pass:
    """One pass: transforms of one length, followed by twiddles."""

    field: Field
    log_length: int
    log_blocks: int
    stride: int
    root: int
    """The root of unity whose order is the pass's length."""
    twist: int
    """Input row j is multiplied by ``twist**j``."""
    twiddles: Twiddles | None


@cache
def even_split(log_size: int, count: int) -> tuple[int, ...]:
    """Split `log_size` into `count` parts that differ by at most one, the largest first."""
    return tuple((log_size + count - 1 - part) // count for part in range(count))


@lru_cache(maxsize=512)
def passes(transform: Transform, log_lengths: tuple[int, ...]) -> tuple[Pass, ...]:
    """Plan a transform as passes of these lengths."""
    field, offset, inverse = transform
    p, log_blocks = field.p, sum(log_lengths)
    root = field.root(1 << log_blocks)
    if inverse:
        root, scale, input_ratio = pow(root, -1, p), pow(2, -log_blocks, p), 1
        output_ratio = pow(offset, -1, p)
    else:
        scale, input_ratio, output_ratio = 1, offset, 1
    planned, stride = [], 1
    for log_length in log_lengths:
        log_blocks -= log_length
        blocks = 1 << log_blocks
        if blocks > 1:
            factors = Twiddles(scale, input_ratio, output_ratio, root)
        else:
            factors = Twiddles(scale, per_row=output_ratio)
        twiddles = None if factors == Twiddles() else factors
        pass_root, twist = pow(root, blocks, p), pow(input_ratio, blocks, p)
        planned.append(Pass(field, log_length, log_blocks, stride, pass_root, twist, twiddles))
        # What remains is a plain transform of the blocks.
        stride <<= log_length
        root, output_ratio = pow(root, 1 << log_length, p), pow(output_ratio, 1 << log_length, p)
        scale = input_ratio = 1
    return tuple(planned)


def transform_work(n_elements: int, size: int) -> int:
    """Estimate the field operations of transforms of one size, for `Call.weigh`."""
    return 2 * n_elements * size.bit_length()
