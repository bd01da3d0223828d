"""Inputs and the reference's answers for the transform tests."""

import pickle
from functools import cache

import numpy as np

from modulon import ntt
from modulon.ntt.backends.gpu import GpuBackend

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


def take_short_passes(monkeypatch):
    """Make OpenCL on a processor take only passes of 16 points (two stages) and of 2 (one stage).

    It needs a second to compile each length and layout of pass. Real GPUs take the usual lengths.
    """
    usual = GpuBackend.pass_lengths

    def pass_lengths(backend, field, log_size, n_columns):
        if backend.device.target.on_cpu:
            return (4,) * (log_size // 4) + (1,) * (log_size % 4) or (0,)
        return usual(backend, field, log_size, n_columns)

    monkeypatch.setattr(GpuBackend, "pass_lengths", pass_lengths)


def assert_as_reference(operation, device, *arguments, **keywords):
    found = operation(*arguments, device=device, **keywords)
    call = pickle.dumps((operation, arguments, keywords))
    np.testing.assert_array_equal(found, _in_python(call), strict=True)


@cache
def _in_python(call):
    """Worked out once for all the devices."""
    operation, arguments, keywords = pickle.loads(call)
    return operation(*arguments, device="python", **keywords)
