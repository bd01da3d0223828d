"""Inputs and the reference's answers for the transform tests."""

import pickle
from functools import cache

import numpy as np

from modulon import ntt

P = ntt.GOLDILOCKS
FIELDS = [P, ntt.BABYBEAR]


def elements(shape, p=P, seed=0):
    """Half uniform, half from the values at which carries happen, in the kernels' word."""
    rng = np.random.default_rng(seed)
    near = [base + step for k in range(65) for base in (2**k, p - 2**k) for step in (-1, 0, 1)]
    edges = np.array([value for value in near if 0 <= value < p], np.uint64)
    uniform = rng.integers(0, p, shape, dtype=np.uint64)
    mixed = np.where(rng.random(shape) < 0.5, uniform, rng.choice(edges, shape))
    return mixed.astype(np.uint32 if p < 2**31 else np.uint64)


def assert_as_reference(operation, device, *arguments, **keywords):
    found = operation(*arguments, device=device, **keywords)
    call = pickle.dumps((operation, arguments, keywords))
    np.testing.assert_array_equal(found, _in_python(call), strict=True)


@cache
def _in_python(call):
    """Worked out once for all the devices."""
    operation, arguments, keywords = pickle.loads(call)
    return operation(*arguments, device="python", **keywords)
