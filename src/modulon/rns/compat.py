"""The Python functions of RNS-ROCm 0.2. docs/search/rns-rocm.md lists what differs."""

import functools
from collections.abc import Iterable

import numpy as np

from modulon.arguments import shown, whole_number
from modulon.device import registry, rows
from modulon.device.array_types import Array, ArrayLike, DeviceArray, ResultArray
from modulon.device.arrays import Call
from modulon.device.base import DeviceName
from modulon.errors import InputError
from modulon.rns.basis import Basis
from modulon.rns.operands import ZeroInverseError, require_same_place
from modulon.rns.primes import require_prime
from modulon.rns.programs.bytecode import Program
from modulon.rns.programs.walks import walk
from modulon.rns.ranking import top_k

HAS_NATIVE = registry.has_extension()
"""This says whether the compiled extension is present."""

_LARGEST_SCORE = 1e30  # RNS-ROCm's value for a ratio whose denominator is zero.
_require_prime = functools.lru_cache(maxsize=1 << 16)(require_prime)


def generate_primes(K: int, seed: int = 12345) -> list[int]:
    """List the primes of ``Basis.seeded(K, seed)``.

    Parameters
    ----------
    K : int
        How many primes to draw.
    seed : int
        The seed, which gives the same primes in every release.

    Returns
    -------
    list of int
        Distinct primes between 2**30 and 2**31.

    Examples
    --------
    >>> generate_primes(2)
    [1215797747, 1370151821]
    """
    return list(Basis.seeded(K, seed).primes)


def _scalars(p: int, **residues: int) -> list[int]:
    """Check residues and their prime, and return them as Python integers, the prime last."""
    p = whole_number(p, "p")
    _require_prime(p)
    values = [whole_number(value, name) for name, value in residues.items()]
    for name, value in zip(residues, values, strict=True):
        if not 0 <= value < p:
            raise InputError(
                f"{name} is {shown(value)}, an unreduced residue: "
                f"it must be at least 0 and below {shown(p)}"
            )
    return [*values, p]


def add_mod(a: int, b: int, p: int) -> int:
    """Add two residues modulo a prime.

    Parameters
    ----------
    a, b : int
        Residues, from 0 to p - 1.
    p : int
        A prime.

    Returns
    -------
    int
        The result, from 0 to p - 1.

    Raises
    ------
    ValueError
        If `p` is not a prime, or a residue is out of range.

    Examples
    --------
    >>> add_mod(3, 5, 7)
    1
    """
    a, b, p = _scalars(p, a=a, b=b)
    return (a + b) % p


def sub_mod(a: int, b: int, p: int) -> int:
    """Subtract `b` from `a` modulo a prime.

    Parameters
    ----------
    a, b : int
        Residues, from 0 to p - 1.
    p : int
        A prime.

    Returns
    -------
    int
        The result, from 0 to p - 1.

    Raises
    ------
    ValueError
        If `p` is not a prime, or a residue is out of range.

    Examples
    --------
    >>> sub_mod(3, 5, 7)
    5
    """
    a, b, p = _scalars(p, a=a, b=b)
    return (a - b) % p


def mul_mod(a: int, b: int, p: int) -> int:
    """Multiply two residues modulo a prime.

    Parameters
    ----------
    a, b : int
        Residues, from 0 to p - 1.
    p : int
        A prime.

    Returns
    -------
    int
        The result, from 0 to p - 1.

    Raises
    ------
    ValueError
        If `p` is not a prime, or a residue is out of range.

    Examples
    --------
    >>> mul_mod(4, 5, 7)
    6
    """
    a, b, p = _scalars(p, a=a, b=b)
    return a * b % p


def pow_mod(base: int, exp: int, p: int) -> int:
    """Raise a residue to a power modulo a prime.

    Parameters
    ----------
    base : int
        A residue, from 0 to p - 1.
    exp : int
        The exponent, of any size and sign.
    p : int
        A prime.

    Returns
    -------
    int
        The result, from 0 to p - 1.

    Raises
    ------
    ValueError
        If `p` is not a prime, or a residue is out of range. Zero has no negative power.

    Examples
    --------
    >>> pow_mod(3, 4, 7)
    4
    """
    base, p = _scalars(p, base=base)
    exp = whole_number(exp, "exp")
    if base == 0 and exp < 0:
        raise ZeroInverseError(f"zero has no inverse modulo {shown(p)}")
    return pow(base, exp, p)


def inv_mod(a: int, p: int) -> int:
    """Invert a residue modulo a prime.

    Parameters
    ----------
    a : int
        A residue, from 1 to p - 1.
    p : int
        A prime.

    Returns
    -------
    int
        The result, from 0 to p - 1.

    Raises
    ------
    ValueError
        If `p` is not a prime, or a residue is out of range.

    Examples
    --------
    >>> inv_mod(3, 7)
    5
    """
    a, p = _scalars(p, a=a)
    return pow_mod(a, -1, p)


def run_walk(
    prog: Program,
    shifts: ArrayLike,
    dirs: ArrayLike,
    primes: Iterable[int],
    depth: int,
    depth1: int,
    depth2: int,
    *,
    device: DeviceName = None,
) -> dict[str, ResultArray]:
    """Run `walk`, and return its results with RNS-ROCm's keys and types.

    Parameters
    ----------
    prog : Program
        The matrix of a step, m x m in `dim` variables.
    shifts : array_like of integers, shape (B, dim)
        The start of each walk.
    dirs : array_like of integers, shape (dim,)
        What each step adds to the point.
    primes : sequence of int
        K distinct primes below 2**31.
    depth : int
        The number of steps.
    depth1, depth2 : int
        The depths at which scores are taken.
    device : str, optional
        Where to work. The default is where the shifts are.

    Returns
    -------
    dict of arrays
        ``residues`` is uint32 of shape (K, B, m * m), and ``P_final`` is its row for the first
        prime. ``alive`` is uint8 of shape (B,). ``est1`` and ``est2`` are the rows of
        `Walks.log_norms`, and ``delta1`` and ``delta2`` those of `Walks.ratios`, as float32 held
        between -1e30 and 1e30.

    Raises
    ------
    ValueError
        If a shape is wrong, a modulus is not a prime, or a snapshot is past `depth`.

    Examples
    --------
    >>> from modulon.rns import Instruction, OpCodes
    >>> program = Program(1, 1, [Instruction(OpCodes.LOAD_X, 0, 0)], [0], 1)
    >>> run_walk(program, [[1], [2]], [1], [1009], 4, 2, 4)["P_final"].tolist()
    [[24], [120]]
    """
    walks = walk(
        prog, shifts, dirs, depth, basis=Basis(primes), snapshots=(depth1, depth2), device=device
    )
    residues = walks.residues.reshape(*walks.residues.shape[:2], prog.m**2)
    est, delta = (_as_float32(x) for x in (walks.log_norms, walks.ratios))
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
    scores: ArrayLike, est: ArrayLike, k: int, ascending: bool = True, *, device: DeviceName = None
) -> dict[str, ResultArray]:
    """Run `top_k`, and return the scores and estimates of the entries that it chose.

    Parameters
    ----------
    scores : array_like of floats, shape (B,)
        The values to rank. NaN comes last.
    est : array_like, shape (B,)
        A value to carry along with each score. It must be where the scores are.
    k : int
        How many entries to choose.
    ascending : bool
        Whether smaller scores are better.
    device : str, optional
        Where to work. The default is where the scores are.

    Returns
    -------
    dict of arrays
        ``indices`` (int64), ``scores`` and ``est`` each have shape (min(k, B),), best first.

    Raises
    ------
    ValueError
        If `k` is negative, or a shape is wrong.

    Examples
    --------
    >>> select_topk([0.5, -1.0, 2.0], [10, 20, 30], 2)["est"].tolist()
    [20, 10]
    """
    indices = top_k(scores, k, largest=not ascending, device=device)
    with Call(indices, None) as call:
        chosen, values, estimates = call.array(indices), call.array(scores), call.array(est)
        require_same_place(call, estimates, "est")
        if estimates.shape != values.shape:
            raise InputError(f"est has shape {estimates.shape}; it must be {values.shape}")
        best, carried = (call.result(_take(array, chosen)) for array in (values, estimates))
    return {"scores": best, "indices": indices, "est": carried}


def _take(items: Array, indices: Array) -> Array:
    """Give ``items[indices]``. On a GPU, an item of over 8 bytes is moved as a row of words."""
    if isinstance(items, DeviceArray) and items.dtype.itemsize > 8:
        words = rows.take_rows(items.reshape(len(items), 1).view(np.uint64), indices)
        return words.view(items.dtype).reshape(len(indices))
    return rows.take_rows(items, indices)


def _as_float32(scores: ArrayLike) -> ResultArray:
    """Convert float64 scores where they are, holding them within RNS-ROCm's range. NaN stays."""
    with Call(scores, None) as call:
        doubles = call.array(scores)
        if isinstance(doubles, DeviceArray):
            from modulon.rns.backends.gpu import saturate

            return call.result(saturate(doubles, _LARGEST_SCORE))
        return call.result(np.clip(doubles, -_LARGEST_SCORE, _LARGEST_SCORE).astype(np.float32))
