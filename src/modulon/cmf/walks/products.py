"""Products of many steps: a product tree on the CPU, `modulon.rns.recurrences` on a GPU.

Every back end answers with a list of integer matrices whose product is the one asked for. The
caller multiplies them out exactly, or in balls where a few digits will do.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise, starmap
from typing import Any, NamedTuple

from flint import fmpq, fmpq_mat, fmpz, fmpz_mat, fmpz_poly

from modulon.cmf import reference
from modulon.cmf.walks import matrices
from modulon.cmf.walks.backends.cpu import PackedStep
from modulon.cmf.walks.matrices import Matrix
from modulon.cmf.walks.steps import Step, first_root
from modulon.device import registry
from modulon.device.base import Device, recent, record_kernel, record_reference
from modulon.device.gpu import Gpu

Factors = list[fmpz_mat]

# The largest steps worth doubling, timed on formulas of degree 2 to 30 at depth 2000.
_SMALL_STEP_BITS = 240
_CANCELLING_STEP_BITS = 330
_ROOM_TO_GROW = 16
_REFERENCE_STEPS = 64  # the reference takes quadratic time over a stretch


class Route(NamedTuple):
    """A request for the product of a step's integer matrix between each pair of cuts."""

    step: Step
    cuts: Sequence[int]
    keep_scalar: bool = False  # otherwise each product may be off by a non-zero factor


def resolve(device: str | Device | None) -> Device:
    """`auto` is the host: only a ranked search repays a card, and it chooses for itself."""
    return registry.host() if device in (None, "auto") else registry.get(device)


def factor_lists(routes: Sequence[Route], device: Device) -> Iterator[list[Factors]]:
    """For each route in turn, the factors of each of its stretches."""
    if isinstance(device, Gpu):
        return _on_a_card(routes, device)
    if device.kind == "python":
        record_reference("cmf.reference")
        return map(_by_reference, routes)
    return map(_by_leaves, routes)


def exact_product(step: Step, depth: int, device: Device) -> fmpq_mat:
    """T(0) ... T(depth - 1) itself, scalar and all."""
    one = fmpz_poly([1])
    parts = [step, Step([[step.numerator]], one, one), Step([[step.denominator]], one, one)]
    routes = [Route(part, [0, depth], keep_scalar=True) for part in parts]
    matrix, top, bottom = (multiply(factors) for (factors,) in factor_lists(routes, device))
    return fmpq_mat(matrix) * fmpq(top[0, 0], bottom[0, 0])


class Multiplier:
    """Products of one step between any depths, each up to a factor, on the host."""

    def __init__(self, step: Step, host: Device) -> None:
        self._step, self._host = step, host
        self._leaves: _Leaves | None = None

    def __call__(self, start: int, stop: int) -> fmpz_mat:
        """T(start) ... T(stop - 1). It is a side job, so `last_kernel` leaves it out."""
        with kernel_unchanged():
            if self._host.kind == "python":
                route = Route(self._step, [*range(start, stop, _REFERENCE_STEPS), stop])
                return multiply_primitive([factor for [factor] in _by_reference(route)])
            if self._leaves is None or self._leaves.last < stop:
                self._leaves = _Leaves(Route(self._step, [0, _ROOM_TO_GROW * stop]))
            return multiply_primitive(self._leaves.factors(start, stop))


@contextmanager
def kernel_unchanged() -> Iterator[None]:
    """The kernel that ran before this block stays the one that is said to have run."""
    kernel = recent.kernel
    yield
    if kernel:
        record_kernel(kernel)


def multiply(factors: Sequence[Any]) -> Any:
    """The product of exact or ball matrices, by a balanced tree."""
    while len(factors) > 1:
        factors = _pair_up(factors)
    return factors[0]


def multiply_primitive(factors: Factors) -> fmpz_mat:
    """The product up to a positive factor.

    Most of the size of a long product is a common factor of its entries. Taking it out of a few
    middle-sized products makes the top of the tree and the final gcd several times smaller.
    """
    while len(factors) > 20:
        factors = _pair_up(factors)
    return multiply([_primitive(factor) for factor in factors])


def _pair_up(factors: Sequence[Any]) -> list[Any]:
    products = [left * right for left, right in zip(factors[::2], factors[1::2], strict=False)]
    return [*products, factors[-1]] if len(factors) % 2 else products


def _primitive(matrix: fmpz_mat) -> fmpz_mat:
    entries = matrix.entries()
    if entries[-1].bit_length() < 2000:  # below this the gcd costs more than it saves
        return matrix
    return matrix / (matrices.content([entries], fmpz(0)) or 1)


class _Leaves:
    """A step as the native code takes it, for the stretches within a route."""

    def __init__(self, route: Route) -> None:
        self._step, self.last = route.step, route.cuts[-1]
        merged, self._stride = _merge(route)
        self._packed = PackedStep(merged, self.last)

    def factors(self, start: int, stop: int) -> Factors:
        count, spare = divmod(stop - start, self._stride)
        factors = self._packed.leaves(start, count, self._stride)
        if spare:
            factors.append(multiply([self._step.at(n) for n in range(stop - spare, stop)]))
        return factors or [fmpz_mat(matrices.identity(self._step.size, 1))]


def _by_leaves(route: Route) -> list[Factors]:
    return [*starmap(_Leaves(route).factors, pairwise(route.cuts))]


def _merge(route: Route) -> tuple[Matrix, int]:
    """T(n) T(n + 1) ... T(n + k - 1) as polynomials, and k, which is 1, 2, 4, 8 or 16.

    Steps of a word or two are merged to save the kernel's overhead. Larger ones are merged only
    while a factor telescopes, which is then removed once instead of being carried through.
    """
    step, n_steps = route.step, route.cuts[-1] - route.cuts[0]
    matrix, stride, cancels = step.matrix, 1, not route.keep_scalar
    while stride < 16 and 128 * stride <= n_steps:
        bits = matrices.bound_bits(matrix, n_steps)
        if bits > (_CANCELLING_STEP_BITS if cancels else _SMALL_STEP_BITS):
            break
        shift = fmpz_poly([stride, 1])
        matrix = matrices.multiply(matrix, [[entry(shift) for entry in row] for row in matrix])
        stride *= 2
        if not route.keep_scalar:
            content = matrices.content(matrix, fmpz_poly())
            if first_root(content) < route.cuts[-1]:  # there the product is 0, and must stay so
                break
            matrix, cancels = matrices.divide(matrix, content), content.degree() > 0
    return matrix, stride


def _by_reference(route: Route) -> list[Factors]:
    step = _coefficients(route.step)
    return [[fmpz_mat(reference.product(step, *ends))] for ends in pairwise(route.cuts)]


def _on_a_card(routes: Sequence[Route], gpu: Gpu) -> Iterator[list[Factors]]:
    from modulon.cmf.walks.backends import gpu as products_gpu

    stretches = []
    for route in routes:
        identity = fmpz_mat(matrices.identity(route.step.size, 1))
        stretches += [
            products_gpu.Stretch(route.step, start, stop - start, identity, identity)
            for start, stop in pairwise(route.cuts)
        ]
    found = iter(products_gpu.matrices(stretches, gpu))
    return ([[next(found)] for _ in route.cuts[1:]] for route in routes)


def _coefficients(step: Step) -> list[list[list[int]]]:
    return [[[int(c) for c in entry.coeffs()] or [0] for entry in row] for row in step.matrix]
