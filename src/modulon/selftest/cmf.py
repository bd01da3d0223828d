"""Known answers for continued fractions and matrix fields."""

from fractions import Fraction

from modulon import cmf
from modulon.cmf import reference
from modulon.device.base import Device
from modulon.selftest import expect

_APERY = ("34*n**3 + 51*n**2 + 27*n + 5", "-n**6")


def _convergents(device: Device) -> None:
    apery = cmf.PCF(*_APERY)
    expect("convergent 2", apery.convergent(2, device=str(device)), Fraction(312120, 62531))
    known = reference.convergent(
        lambda n: (2 * n + 1) * (17 * n * (n + 1) + 5), lambda n: -(n**6), 300
    )
    expect("convergent 300", apery.convergent(300, device=str(device)) - known, 0)


def _delta(device: Device) -> None:
    delta = cmf.PCF(*_APERY).delta(1000, "6/zeta(3)", device=str(device))
    expect("Apery's delta", f"{delta:.6f}", "0.086101")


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


CHECKS = {
    "convergents": _convergents,
    "delta": _delta,
    "walk through a field": _field,
    "float pass": _float_pass,
}
