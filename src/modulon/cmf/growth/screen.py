"""The screen with which a search rules out factorial reduction for many formulas at once."""

import numpy as np
from flint import fmpz_poly

from modulon.cmf.growth.backends import backend_for
from modulon.cmf.growth.backends.protocol import Flags, Terms
from modulon.cmf.growth.reduction import has_paired_factors
from modulon.device import registry
from modulon.device.base import DeviceName
from modulon.errors import InputError, InputTypeError


def may_reduce(a: Terms, b: Terms, device: DeviceName = None) -> Flags:
    """Flag the formulas that `has_factorial_reduction` must look at. No other has the property.

    `a` and `b` are int64 arrays on the host, with a row of coefficients for each formula. A row
    begins with the constant term, and may end in zeros. Every device gives the same flags.
    """
    for name, terms in (("a", a), ("b", b)):
        if not isinstance(terms, np.ndarray) or terms.dtype != np.int64:
            raise InputTypeError(f"{name} must be a NumPy array of int64")
    if a.ndim != 2 or b.ndim != 2 or len(a) != len(b):
        raise InputError(f"a and b need a row for each formula, not shapes {a.shape} and {b.shape}")
    backend, passed = backend_for(registry.get_or_host(device)), np.zeros(len(a), np.bool_)
    if a.size and b.size:
        backend.screen(np.require(a, None, ["C", "A"]), np.require(b, None, ["C", "A"]), passed)
        # In the alternating class the curvature says nothing of the factors of b.
        distinct, places = np.unique(b[passed], axis=0, return_inverse=True)
        is_paired = [has_paired_factors(fmpz_poly(terms)) for terms in distinct.tolist()]
        passed[passed] = np.array(is_paired, np.bool_)[places.ravel()]
    return passed
