"""Measures a walk at many depths, to plot how it converges."""

import math
from typing import NamedTuple

from modulon.cmf.walks import measure
from modulon.cmf.walks.walk import Walk, checked_depth
from modulon.device import registry

MAX_PLOTTED_DEPTH = 4000
_N_POINTS = 24


class Point(NamedTuple):
    depth: int
    delta: float
    digits: float


def curve(walk: Walk, depth: int) -> list[Point]:
    """Measure delta and the correct digits at depths up to this one, closer together at first."""
    last = checked_depth(min(depth, MAX_PLOTTED_DEPTH), least=1)
    depths = sorted({math.ceil(last * (k / _N_POINTS) ** 2) for k in range(3, _N_POINTS + 1)})
    points = []
    for n in depths:
        [result] = measure.deltas([walk], n, registry.host())
        if result.delta is not None and result.convergence_rate is not None:
            points.append(Point(n, result.delta, n * result.convergence_rate / math.log(10)))
    return points
