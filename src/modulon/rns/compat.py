"""The Python functions of RNS-ROCm 0.2, over our own. docs/rns-rocm.md lists what differs."""

import functools
from typing import Any

import numpy as np

from modulon.arguments import whole_number
from modulon.bigint.limbs import describe
from modulon.device import registry
from modulon.device.arrays import Call
from modulon.errors import InputError
from modulon.field.modular import is_prime
from modulon.rns import ranking
from modulon.rns.basis import Basis
from modulon.rns.conversions import Where
from modulon.rns.operands import ZeroInverseError
from modulon.rns.programs.bytecode import Program
from modulon.rns.programs.walks import walk

HAS_NATIVE = registry.has_extension()
"""Whether the compiled extension is present."""

_LARGEST_SCORE = 1e30  # RNS-ROCm's value for a ratio whose denominator is zero.
_is_prime = functools.lru_cache(maxsize=1 << 16)(is_prime)


def generate_primes(K: int, seed: int = 12345) -> list[int]:
    """The primes of ``Basis.seeded(K, seed)``."""
    return list(Basis.seeded(K, seed).primes)


def _scalars(p: int, **residues: int) -> list[int]:
    """The residues and then the prime, checked, as Python integers."""
    p = whole_number(p, "p")
    if not _is_prime(p):
        raise InputError(f"modulus {describe(p)} is {'composite' if p > 1 else 'not a prime'}")
    values = [whole_number(value, name) for name, value in residues.items()]
    for name, value in zip(residues, values, strict=True):
        if not 0 <= value < p:
            raise InputError(
                f"{name} is {describe(value)}, an unreduced residue: "
                f"it must be at least 0 and below {describe(p)}"
            )
    return [*values, p]


def add_mod(a: int, b: int, p: int) -> int:
    """a + b modulo the prime p. Here and below, residues must be reduced."""
    a, b, p = _scalars(p, a=a, b=b)
    return (a + b) % p


def sub_mod(a: int, b: int, p: int) -> int:
    """a - b modulo the prime p."""
    a, b, p = _scalars(p, a=a, b=b)
    return (a - b) % p


def mul_mod(a: int, b: int, p: int) -> int:
    """a * b modulo the prime p."""
    a, b, p = _scalars(p, a=a, b=b)
    return a * b % p


def pow_mod(base: int, exp: int, p: int) -> int:
    """base ** exp modulo the prime p."""
    base, p = _scalars(p, base=base)
    exp = whole_number(exp, "exp")
    if base == 0 and exp < 0:
        raise ZeroInverseError(f"zero has no inverse modulo {describe(p)}")
    return pow(base, exp, p)


def inv_mod(a: int, p: int) -> int:
    """1 / a modulo the prime p."""
    a, p = _scalars(p, a=a)
    return pow_mod(a, -1, p)


def run_walk(
    prog: Program,
    shifts: Any,
    dirs: Any,
    primes: Any,
    depth: int,
    depth1: int,
    depth2: int,
    *,
    device: Where = None,
) -> dict[str, Any]:
    """`walk`, with RNS-ROCm's keys and types, and with every prime's residues under `residues`."""
    walks = walk(
        prog, shifts, dirs, depth, basis=Basis(primes), snapshots=(depth1, depth2), device=device
    )
    residues = walks.residues.reshape(*walks.residues.shape[:2], prog.m**2)
    est, delta = (ranking.saturate(x, _LARGEST_SCORE) for x in (walks.log_norms, walks.ratios))
    with Call(walks.alive, None) as call:
        alive = call.result(call.array(walks.alive).view(np.uint8))
    return {
        "P_final": residues[0],
        "alive": alive,
        "est1": est[0],
        "est2": est[1],
        "delta1": delta[0],
        "delta2": delta[1],
        "residues": residues,
    }


def select_topk(
    scores: Any, est: Any, k: int, ascending: bool = True, *, device: Where = None
) -> dict[str, Any]:
    """`top_k`, with the scores and estimates of the entries that it chose."""
    indices = ranking.top_k(scores, k, largest=not ascending, device=device)
    return {
        "scores": ranking.take(scores, indices, "scores", len(scores)),
        "indices": indices,
        "est": ranking.take(est, indices, "est", len(scores)),
    }
