"""Bases and residues that reach the edges of the residue kernels."""

import numpy as np
import pytest

from modulon.device import registry
from modulon.device.gpu import Gpu
from modulon.rns import Basis

# The largest primes, where lazy sums overflow, the smallest, and some between.
ODD = Basis([2**31 - 1, 3, 2**31 - 19, 65537, 2**25 - 39, 2**25 + 35, 2**30 - 35, 2**30 + 3])
MIXED = Basis([*ODD.primes[:3], 2, *ODD.primes[3:]])


def column_of(basis, ndim):
    return np.array(basis.primes, dtype=object).reshape(-1, *[1] * (ndim - 1))


def edge_residues(basis, shape, seed=0):
    """Half are uniform, and the rest 0, 1, p - 2 or p - 1."""
    rng, shape = np.random.default_rng(seed), (len(basis), *shape)
    primes = column_of(basis, len(shape)).astype(np.int64)
    uniform, edges = rng.integers(0, primes, shape), rng.integers(-2, 2, shape) % primes
    return np.where(rng.random(shape) < 0.5, uniform, edges).astype(np.uint32)


def largest_residues(basis, shape):
    top = column_of(basis, 1 + len(shape)) - 1
    return np.broadcast_to(top, (len(basis), *shape)).astype(np.uint32, order="C")


def skip_on_an_emulated_gpu(device):
    """For cases that add a slow compilation there, and no code that the others miss."""
    found = registry.get(device)
    if isinstance(found, Gpu) and found.target.on_cpu:
        pytest.skip("too slow where a processor stands in for the GPU")
