"""Launches `kernels/screen.cpp`."""

from array import array
from collections.abc import Sequence

from modulon.cmf.growth import reference
from modulon.cmf.growth.backends.protocol import SCREEN_TABLE, Flags, Terms, prime_table
from modulon.device import cpu, headers, registry
from modulon.device.base import Device

_BLOCK = headers.constants("cmf/growth/kernels/screen.cpp")["BLOCK"]
_MAX_PRIME = headers.constants("cmf/growth/kernels/curvature.h")["MAX_PRIME"]


class CpuBackend:
    def __init__(self, device: Device) -> None:
        self.device = device

    def screen(self, a: Terms, b: Terms, passed: Flags) -> None:
        cpu.launch(
            "cmf_growth.screen",
            len(passed),
            grain=_BLOCK,
            passed=passed,
            a=a,
            a_width=a.shape[1],
            b=b,
            b_width=b.shape[1],
            primes=SCREEN_TABLE,
        )


def passes(a: Sequence[int], b: Sequence[int], good_primes: Sequence[int]) -> bool:
    """Return `reference.passes` of one formula of any size, from the kernel where that can run."""
    if max(good_primes) > _MAX_PRIME or not registry.has_extension():
        return reference.passes(a, b, good_primes)
    terms = [*a, *b]
    return not cpu.launch(
        "cmf_growth.rejects",
        len(good_primes),
        grain=len(good_primes),
        record=False,
        residues=array("f", [term % prime for prime in good_primes for term in terms]),
        a_terms=len(a),
        b_terms=len(b),
        has_double_root=int(reference.discriminant(a, b) == 0),
        primes=prime_table(good_primes),
    )
