"""The time of `PCF.limit` in each class of convergence."""

from collections.abc import Iterator
from typing import NamedTuple

from modulon import cmf
from modulon.bench.measure import Row, Settings, confirm, seconds
from modulon.cmf.digits import decimals
from modulon.cmf.expressions.constants import Limit
from modulon.device.base import Device

_NAMING_DIGITS = 125  # a search asks for so many of each formula that it names
_FAST_DIGITS, _SLOW_DIGITS = 100_000, 1000


class _Case(NamedTuple):
    convergence: str
    a: str
    b: str
    limit: str
    many_digits: int


_CASES = [
    _Case("factorial", "4n + 2", "1", "(E + 1)/(E - 1)", _FAST_DIGITS),
    _Case("exponential", "34n^3 + 51n^2 + 27n + 5", "-n^6", "6/zeta(3)", _FAST_DIGITS),
    _Case("root", "2n + 2", "-n^2", "-exp(-1)/Ei(-1)", _SLOW_DIGITS),
    _Case("power", "2n^2 + 2n + 1", "-n^4", "6/pi^2", _SLOW_DIGITS),
    _Case("alternating", "2", "(2n - 1)^2", "1 + 4/pi", _SLOW_DIGITS),
]


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    for case in _CASES:
        yield _row(case, _NAMING_DIGITS)
        if not settings.quick:
            yield _row(case, case.many_digits)


def _row(case: _Case, digits: int) -> Row:
    def limit() -> str:
        return cmf.PCF(case.a, case.b).limit(digits)

    work = f"{digits:,} digits of a limit, {case.convergence} convergence"
    known = Limit.of(case.limit).ball(decimals.bits_of(digits) + 64)
    confirm(limit() == decimals.of_ball(known, digits), work)
    return Row(work, "cpu", 1e3 * seconds(limit), "ms")
