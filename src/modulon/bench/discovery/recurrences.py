"""From a trajectory to its deflated continued fraction, beside ramanujantools."""

import importlib.util
import time
from collections.abc import Iterator
from typing import NamedTuple

from modulon import cmf
from modulon.bench.cmf import PEER
from modulon.bench.measure import Row, Settings, confirm, seconds
from modulon.cmf.expressions import rational
from modulon.device.base import Device

_GOAL = 50  # times the peer's speed
_CHECKED_DEPTH = 20


class _Case(NamedTuple):
    """A walk through a field that is known by name, or through the pFq field of (p, q, z)."""

    field: str | tuple[int, int, str]
    start: tuple[int | str, ...]
    trajectory: tuple[int, ...]


_2F1, _3F2 = (2, 1, "-1"), (3, 2, "1")
_CASES = [
    _Case("e", (1, 1), (1, 1)),
    _Case("pi", (1, 1), (1, 0)),
    _Case("zeta3", (1, 1), (1, 1)),
    _Case("zeta3", (1, 1), (1, 0)),
    _Case(_2F1, (1, 1, 2), (1, 1, 2)),
    _Case(_2F1, (1, 1, 2), (1, 2, 3)),
    _Case(_2F1, (1, 1, 2), (6, 7, 14)),
    _Case(_2F1, ("1/2", 1, "3/2"), (1, 1, 2)),
    _Case((2, 1, "1/2"), ("1/2", "1/2", "3/2"), (0, 0, 1)),
    _Case(_3F2, (2, 2, 2, 4, 4), (1, 1, 1, 2, 2)),
    _Case(_3F2, (2, 2, 2, 4, 4), (1, 1, 2, 3, 3)),
    _Case(_3F2, (2, 2, 2, 4, 4), (12, 13, 14, 24, 28)),
]


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    has_peer = importlib.util.find_spec(PEER) is not None
    if has_peer and not settings.quick:
        _peer(_Case("pi", (2, 1), (1, 1)))  # SymPy imports much on its first use
    for case in _CASES[:1] if settings.quick else _CASES:
        yield _row(case, has_peer, settings)


def _row(case: _Case, has_peer: bool, settings: Settings) -> Row:
    name, start, trajectory = case
    if isinstance(name, str):
        field = cmf.known(name)
    else:
        field, name = cmf.pfq(*name), "{}F{} at z = {}".format(*name)
    where = "({}) along ({})".format(*(", ".join(map(str, x)) for x in (start, trajectory)))
    work = f"deflated fraction of {name} from {where}"

    found = field.pcf(start, trajectory)
    x, ((p, q), (r, s)) = found.formula.convergent(_CHECKED_DEPTH), found.mobius
    value = field.convergent(start, trajectory, _CHECKED_DEPTH + 1, column=found.column)
    confirm(value == (p * x + q) / (r * x + s), work)
    ms = 1e3 * seconds(lambda: field.pcf(start, trajectory))
    if not has_peer:
        return Row(work, "cpu", ms, "ms", f"{PEER} is not installed")
    peer_ms, degree = _peer(case)
    ours = rational.function(found.formula.b, rational.LINE).numerator.total_degree()
    confirm(ours <= degree, work)
    target = None if settings.quick else peer_ms / _GOAL
    return Row(work, "cpu", ms, "ms", PEER, peer_ms, target=target)


def _peer(case: _Case) -> tuple[float, int]:
    """Return the peer's milliseconds and the degree of its b. It caches, so it is timed once."""
    from ramanujantools.cmf import known_cmfs, pFq
    from ramanujantools.pcf import PCF
    from sympy import Rational

    if isinstance(case.field, str):
        field = getattr(known_cmfs, case.field)()
    else:
        field = pFq(*case.field[:2], Rational(case.field[2]))
    axes = sorted(field.matrices, key=str)
    start, trajectory = (dict(zip(axes, map(Rational, x), strict=True)) for x in case[1:])
    started = time.perf_counter()
    formula = PCF(field.trajectory_matrix(trajectory, start)).deflate_all()
    return 1e3 * (time.perf_counter() - started), formula.degrees()[1]
