"""Walks on the ``python`` device, whose products come from `cmf/reference.py`."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from flint import fmpz_mat

from modulon.cmf import reference
from modulon.cmf.walks.backends.host import HostBackend
from modulon.cmf.walks.backends.protocol import Factors, ProductRequest
from modulon.cmf.walks.steps import Step
from modulon.device.base import record_reference

_SEGMENT_STEPS = 64  # the reference takes quadratic time in the length of a segment


class PythonBackend(HostBackend):
    def factor_lists(self, requests: Sequence[ProductRequest]) -> Iterator[list[Factors]]:
        record_reference("cmf.reference")
        return ([[product] for product in _products(x.step, x.cuts)] for x in requests)

    def segments(self, step: Step) -> Callable[[int, int], Factors]:
        return lambda start, stop: _products(step, [*range(start, stop, _SEGMENT_STEPS), stop])


def _products(step: Step, cuts: Sequence[int]) -> list[fmpz_mat]:
    matrix = [[[*map(int, entry.coeffs())] for entry in row] for row in step.matrix]
    return [fmpz_mat(reference.product(matrix, *ends)) for ends in pairwise(cuts)]
