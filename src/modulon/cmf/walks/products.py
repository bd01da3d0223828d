"""Exact products of many steps, on any device."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from flint import fmpq, fmpq_mat, fmpz_mat, fmpz_poly

from modulon.cmf.walks.backends import backend_for
from modulon.cmf.walks.backends.protocol import Factors, ProductRequest
from modulon.cmf.walks.product_tree import multiply, multiply_primitive
from modulon.cmf.walks.steps import Step
from modulon.device.base import Device, recent, record_kernel


def factor_lists(requests: Sequence[ProductRequest], device: Device) -> Iterator[list[Factors]]:
    """Give, for each request in turn, the factors of each of its segments."""
    return backend_for(device).factor_lists(requests)


def exact_product(step: Step, depth: int, device: Device) -> fmpq_mat:
    """Return T(0) ... T(depth - 1) itself, with no scalar divided out."""
    one = fmpz_poly([1])
    parts = [step, Step([[step.numerator]], one, one), Step([[step.denominator]], one, one)]
    requests = [ProductRequest(part, [0, depth], keep_scalar=True) for part in parts]
    matrix, top, bottom = (multiply(factors) for (factors,) in factor_lists(requests, device))
    return fmpq_mat(matrix) * fmpq(top[0, 0], bottom[0, 0])


def multiplier(step: Step, device: Device) -> Callable[[int, int], fmpz_mat]:
    """Return a function that gives T(start) ... T(stop - 1) up to a factor.

    Its products are a side job, so `last_kernel` leaves them out.
    """
    factors = backend_for(device).segments(step)

    def product(start: int, stop: int) -> fmpz_mat:
        with kernel_unchanged():
            return multiply_primitive(factors(start, stop))

    return product


@contextmanager
def kernel_unchanged() -> Iterator[None]:
    """Keep the kernels that run in this block out of `last_kernel`."""
    kernel = recent.kernel
    yield
    if kernel:
        record_kernel(kernel)
