"""The walks of a direction search in ramanujantools, on every core and for a bounded time."""

from __future__ import annotations

import functools
import math
import signal
import time
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from flint import fmpz_mat

from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.device import cores, registry
from modulon.io.text import Json
from modulon.parallel.executor import Executor
from modulon.parallel.workers import Forking, Worker

if TYPE_CHECKING:
    import mpmath
    import ramanujantools.cmf

_TARGET_DIGITS = 20_000
_RELATION_DIGITS = 60  # PSLQ would take far longer on all the digits that have settled
_TOLERANCE = 1e-3  # the peer rounds its blind limit, which moves the delta of a slow walk


class Outcome(NamedTuple):
    """A walk that the peer has measured or refused."""

    seconds: float
    """The processor time that it took."""
    agrees: bool | None
    """Whether its delta is modulon's. It is None unless both have one, for the same p/q."""


class _OutOfTime(BaseException):
    """It is no `Exception`, so that it does not pass for a refusal."""


def outcomes(keys: dict[str, Json], rows: list[ResultRow], seconds: float) -> list[Outcome]:
    """Give each core some of the walks of these rows, and stop it after so many seconds.

    Neither setting up the field nor a walk that is cut short is counted.
    """
    given, n_threads = keys["field"], cores.threads()
    orders = None if given == "zeta3" else (given["p"], given["q"], given["z"])
    field = _field(orders, keys.get("inverse_transpose", False))
    target = _zeta3() if "target" in keys else None

    def stop(*_: object) -> None:
        raise _OutOfTime

    def work(batch: range, _: None) -> list[Outcome]:
        found, earlier = [], signal.signal(signal.SIGVTALRM, stop)
        with suppress(_OutOfTime):
            try:
                # It repeats, since Python drops an exception that arises in a destructor.
                signal.setitimer(signal.ITIMER_VIRTUAL, seconds, 0.1)
                for row in rows[batch.start :: n_threads]:
                    started, delta, initial_values = time.process_time(), math.nan, None
                    with suppress(Exception):  # the peer refuses walks with errors of many kinds
                        delta, initial_values = _delta(field, keys, row, target)
                    elapsed = time.process_time() - started
                    found.append(Outcome(elapsed, _agrees(keys, row, delta, initial_values)))
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)
        return found

    worker = Worker(work, registry.host(), (1, 1), Forking(0))
    return [outcome for _, found in Executor().map([worker], range(n_threads)) for outcome in found]


@functools.cache
def _field(orders: tuple[int, int, int] | None, is_dual: bool) -> ramanujantools.cmf.CMF:
    from ramanujantools.cmf import known_cmfs, pFq

    field = pFq(*orders) if orders else known_cmfs.zeta3()
    return field.dual() if is_dual else field


def _zeta3() -> mpmath.mpf:
    import mpmath

    context = mpmath.mp.clone()
    context.dps = _TARGET_DIGITS
    return +context.apery


def _delta(
    field: ramanujantools.cmf.CMF, keys: dict[str, Json], row: ResultRow, target: mpmath.mpf | None
) -> tuple[float, list[int] | None]:
    """Return a walk's delta or NaN, and the entries of initial values that lead to the target."""
    from sympy import Rational, Symbol

    start, trajectory = (
        {Symbol(axis): Rational(value) for axis, value in row[key].items()}
        for key in ("start", "trajectory")
    )
    if target is None:
        return float(field.delta(trajectory, row["depth"], start)), None
    limit = field.limit(trajectory, row["depth"], start)
    digits = min(limit.precision(), _RELATION_DIGITS)
    limit.precision = lambda: digits
    found = limit.identify(target, keys.get("column", -1))
    return (math.nan, None) if found is None else (float(limit.delta(target)), [*map(int, found)])


def _agrees(
    keys: dict[str, Json], row: ResultRow, delta: float, initial_values: list[int] | None
) -> bool | None:
    if row["delta"] is None or not math.isfinite(delta):
        return None
    if initial_values:  # other rows, or another reading, may lead to the same target
        top, bottom = row["initial_values"]
        reading = keys.get("column", len(top) - 1), keys.get("inverse_transpose", False)
        is_same = (row["column"], row["inverse_transpose"]) == reading
        if not is_same or fmpz_mat([top + bottom, initial_values]).rank() > 1:
            return None
    return math.isclose(delta, row["delta"], abs_tol=_TOLERANCE)
