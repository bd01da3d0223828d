"""Known answers for continued fractions and matrix fields."""

from fractions import Fraction

import numpy as np

from modulon import cmf
from modulon.cmf import reference
from modulon.cmf.growth import screen
from modulon.cmf.sweep import filters
from modulon.cmf.sweep.plan import Plan
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.selftest import expect

_APERY = ("34*n**3 + 51*n**2 + 27*n + 5", "-n**6")
_TERMS = (lambda n: (2 * n + 1) * (17 * n * (n + 1) + 5), lambda n: -(n**6))


def _depth(device: Device) -> int:
    """Choose a depth at which the CPU merges steps, or one small enough for a simulated GPU."""
    return 24 if isinstance(device, Gpu) else 300


def _convergents(device: Device) -> None:
    apery = cmf.PCF(*_APERY)
    expect("convergent 2", apery.convergent(2, device=str(device)), Fraction(312120, 62531))
    depth = _depth(device)
    known = reference.convergent(*_TERMS, depth)
    expect(f"convergent {depth}", apery.convergent(depth, device=str(device)) - known, 0)


def _delta(device: Device) -> None:
    depth = _depth(device)
    delta = cmf.PCF(*_APERY).delta(depth, "6/zeta(3)", device=str(device))
    expect("Apery's delta", f"{delta:.9f}", f"{reference.blind_delta(*_TERMS, depth):.9f}")


def _field(device: Device) -> None:
    product = cmf.pfq(2, 1, z=-1).walk((1, 1, 2), (1, 1, 2), 4, device=str(device))
    expect("a walk of 2F1", product, [[-78120, 609630], [-280350, 2187780]])


def _float_pass(device: Device) -> None:
    rows = cmf.search(
        family={"a": "2*n + 1", "b": "c*n**2"},
        coefficients={"c": [1, 2, -2]},
        filter={"near": "4/pi"},
        depth=40,
        device=str(device),
    )
    expect("the statuses", [row["status"] for row in rows], ["ok", "filtered", "filtered"])


def _float_pass_at_poles(device: Device) -> None:
    """The second walk begins with a pole that cancels, and the third with one that does not."""
    field = cmf.pfq(2, 1, z=-1)
    starts = [(1, 1, 2), (0, 1, 0), (0, "1/2", "1/3")]
    plan = Plan.of({"field": field, "start": starts, "trajectory": (1, 1, 2), "depth": 1})
    estimates = filters.estimates(plan, range(3), [1], device)
    exact = [f"{float(field.convergent(start, (1, 1, 2), 1)):.12f}" for start in starts[:2]]
    expect("p/q", [f"{value:.12f}" for value in estimates.values[0]], [*exact, "nan"])


def _factorial_reduction(device: Device) -> None:
    """Apery's formula for zeta(2) has it. With another a(0) it has not, and the last diverges."""
    a = np.array([[3, 11, 11], [4, 11, 11], [1, 0, 1]], np.int64)
    b = np.array([[0, 0, 0, 0, 1], [0, 0, 0, 0, 1], [0, 0, 0, 0, -1]], np.int64)
    expect("the screen", screen.may_reduce(a, b, device).tolist(), [True, False, False])


CHECKS = {
    "convergents": _convergents,
    "delta": _delta,
    "walk through a field": _field,
    "float pass": _float_pass,
    "float pass at poles": _float_pass_at_poles,
    "factorial reduction": _factorial_reduction,
}
