"""Naming: formulas that have a name, a formula that has none, and a search's quick attempts."""

import functools
import random
from collections.abc import Iterator

from flint import arb

from modulon.bench.cmf import pi_formulas
from modulon.bench.measure import Row, Settings, confirm, seconds
from modulon.cmf.formulas.pcf import PCF
from modulon.cmf.naming import names
from modulon.device.base import Device

_N_PI_FORMULAS = 149  # as many as in euler2ai's table, which the package does not hold
_PI_SECONDS, _UNNAMED_SECONDS, _QUICK_MILLISECONDS = 30, 1, 3


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    yield _formulas_for_pi(settings)
    if not settings.quick:
        yield _unnamed_formula()
    yield _quick_attempts(settings)


def _formulas_for_pi(settings: Settings) -> Row:
    """Without euler2ai's table, take three families in turn. One converges like a power of n."""
    count = 3 if settings.quick else _N_PI_FORMULAS
    table = pi_formulas(settings)
    own = [
        pair
        for k in range(count)
        for pair in (
            (f"2n + {2 * k + 1}", f"n(n + {2 * k})"),
            (f"3n + {k + 1}", "n(1 - 2n)"),
            (f"{4 * k + 2}", "(2n - 1)^2"),
        )
    ][:count]

    def work() -> None:
        found = [PCF(pair).identify() for pair in table or own]
        confirm(all(name and "pi" in name for name in found), "naming formulas for pi")

    return Row(
        f"naming {count} formulas for pi{', from euler2ai' * bool(table)}, one core",
        "cpu",
        seconds(work, samples=1),
        "s",
        target=None if settings.quick else _PI_SECONDS,
    )


def _unnamed_formula() -> Row:
    formula = PCF("2n^2 + 2n + 2", "-n^4")
    confirm(formula.identify() is None, "a formula with no name")
    time = seconds(formula.identify, samples=3)
    return Row("finding no name for a slow formula", "cpu", time, "s", target=_UNNAMED_SECONDS)


def _quick_attempts(settings: Settings) -> Row:
    draw, count = random.Random(0), 20 if settings.quick else 200
    balls = [arb((draw.getrandbits(450), -448), (1, -448)) for _ in range(count)]

    def known(ball: arb, bits: int) -> arb:
        return ball

    def work() -> None:
        found = [names.name_of(functools.partial(known, x), None, is_quick=True) for x in balls]
        confirm(not any(found), "naming random numbers")

    return Row(
        "a search's attempt to name a number that has no name",
        "cpu",
        seconds(work, samples=3) * (1000 / count),
        "ms",
        target=None if settings.quick else _QUICK_MILLISECONDS,
    )
