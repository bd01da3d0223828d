"""The precision and the size of balls, which are FLINT's real numbers with an error bound."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from flint import arb, ctx

_lock = threading.RLock()


@contextmanager
def working_precision(bits: int) -> Iterator[None]:
    """Set the precision for a block. All arithmetic on balls belongs in one.

    FLINT has one precision for the whole process, so the block holds a lock. Do not wait for a GPU
    inside it.
    """
    with _lock, ctx.workprec(bits):
        yield


def bit_length(exact: arb) -> int:
    """Return the least k for which 2^k is above the magnitude of an exact number; 0 for 0."""
    mantissa, exponent = exact.man_exp()
    return int(exponent + mantissa.bit_length())


def magnitude_bits(ball: arb) -> int:
    """Return the least k for which 2^k is above the whole of |ball|; 0 for 0."""
    return bit_length(ball.abs_upper())


def _release_in_child() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # a child must not begin inside another thread's block
    os.register_at_fork(
        before=lambda: _lock.acquire(),
        after_in_parent=lambda: _lock.release(),
        after_in_child=_release_in_child,
    )
