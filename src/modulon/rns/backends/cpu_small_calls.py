"""Sends small calls on plain arrays straight to the CPU's kernels, which saves 20 µs a call.

Each function returns None for any other call, and for one that has an error to name.
"""

import functools
import math
from collections.abc import Callable
from typing import TypeGuard

import numpy as np

from modulon.device.array_types import Array
from modulon.device.small_calls import size_of
from modulon.rns.backends.cpu import map_residues, matmul_launcher
from modulon.rns.backends.protocol import Operation
from modulon.rns.moduli import Moduli, Words
from modulon.rns.operands import can_multiply

_WORD = np.dtype(np.uint32)


def elementwise(
    moduli: Moduli,
    operation: Operation,
    exponents: Array | None,
    a: object,
    b: object,
    out: object,
    device: object,
) -> Words | None:
    if not (_is_plain(a, device, out) and _is_plain(b, device, out)):
        return None
    shape = a.shape
    if shape != b.shape or not shape or shape[0] != len(moduli.values):
        return None
    per_prime = a.size // shape[0]
    if out is None:
        out = np.empty(shape, _WORD)
    elif not (type(out) is np.ndarray and out.dtype is _WORD and out.shape == shape):
        return None
    elif (out is a or out is b) and map_residues(
        moduli, operation, exponents, 0, per_prime, a, b, None
    ):
        return None  # A refused call must leave its operands as they were.
    return None if map_residues(moduli, operation, exponents, 0, per_prime, a, b, out) else out


def matmul(moduli: Moduli, a: object, b: object, out: object, device: object) -> Words | None:
    if not (_is_plain(a, device) and _is_plain(b, device)):
        return None
    if (plan := _matmul_plan(len(moduli.values), a.shape, b.shape)) is None:
        return None
    shape, launch = plan
    if out is None:
        out = np.empty(shape, _WORD)
    elif not (_is_plain(out, device, out) and out.shape == shape) or (
        np.may_share_memory(out, a) or np.may_share_memory(out, b)
    ):
        return None
    return None if launch(first=0, moduli=moduli.montgomery, left=a, right=b, product=out) else out


@functools.lru_cache(maxsize=256)
def _matmul_plan(
    n_primes: int, left: tuple[int, ...], right: tuple[int, ...]
) -> tuple[tuple[int, ...], Callable[..., bool]] | None:
    """Give the product's shape and its launcher, or None if the operands' shapes do not fit."""
    if not can_multiply(left, right) or left[0] != n_primes:
        return None
    return left[:-1] + right[-1:], matmul_launcher(left, right, math.prod(left[1:-2]))


def _is_plain(array: object, device: object, out: object = None) -> TypeGuard[Words]:
    return type(array) is np.ndarray and array.dtype is _WORD and size_of(array, device, out) > 0
