"""Times a search's float pass, from the numbers of its walks to its decisions on the host."""

import math
import os
import time
from collections.abc import Iterator, Mapping
from fractions import Fraction

import numpy as np
from flint import fmpq, fmpq_poly
from numpy.typing import NDArray

from modulon import cmf
from modulon.bench.measure import Row, Settings, confirm
from modulon.cmf.expressions import rational
from modulon.cmf.fields.field import rule_of
from modulon.cmf.fields.trajectory import product_from
from modulon.cmf.sweep import filter_rule, filters
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks.batches import map_items
from modulon.device import cores, registry
from modulon.device.base import Device
from modulon.device.gpu import Gpu

_TARGET = 200_000
_UNIT_STEPS = 20_000
_MEAN_UNIT_STEPS = 11 * 12 / 7  # of a trajectory with eleven entries from -3 to 3
_ORIGIN = [1] * 6 + [2] * 5
_N_SHIFTS = 200
_N_CHECKED = 10_000
_FAMILY = {"a": "a2*n^2 + a1*n + a0", "b": "-b4*n^4 + b3*n^3"}

Keys = dict[str, object]
"""These are the keys of a search."""


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    small, on_gpu = settings.small(device), isinstance(device, Gpu)
    count = _N_SHIFTS if small else 1_000_000 if on_gpu else 2000 * cores.threads()
    depth = 20 if small else math.ceil(_UNIT_STEPS / _MEAN_UNIT_STEPS)
    _confirm_against_exact(device)

    trajectories = {"each": range(-3, 4), "sample": count // _N_SHIFTS}
    field = cmf.pfq(6, 5, z=1)
    keys: Keys = {"field": field, "start": _shifts(), "trajectory": trajectories}
    work = f"float pass over 6F5, depth {depth}"
    n_tried = 20 if small else min(count, _N_CHECKED * 5 // 2)
    n_checked = _checked_by_flint(field, keys, n_tried, device)
    rate, decisions = _timed(work, keys | {"depth": depth}, device)
    yield Row(f"{work}, {n_checked:,} checked", str(device), rate, "walks/s")
    whole = rate * float(np.mean(decisions != filter_rule.POLE))
    target = _TARGET if on_gpu and not small else None
    work = "the same: only walks that reach that depth"
    yield Row(work, str(device), whole, "walks/s", target=target)
    share = 100 * float(np.mean(decisions != filter_rule.DOUBTFUL))
    yield Row("the same: walks that need no work on the host", str(device), share, "%")

    depth = 20 if small else 1000
    starts = {"each": {"from": 1, "to": 1000, "step": "1/3"}, "sample": count // 25}
    zeta3: Keys = {"field": "zeta3", "start": starts, "trajectory": {"each": range(1, 6)}}
    family: Keys = {"family": _FAMILY, "coefficients": {"each": range(1, 101)}, "sample": count}
    for name, keys in ("zeta3", zeta3), ("a family", family):
        work = f"float pass over {name}, depth {depth}"
        yield Row(work, str(device), _timed(work, keys | {"depth": depth}, device)[0], "walks/s")


def _shifts() -> Mapping[str, object] | list[list[str]]:
    """Give the shifts of DreamsRNS-ROCm-LUMI if MODULON_6F5_SHIFTS names them, or some alike."""
    if path := os.environ.get("MODULON_6F5_SHIFTS"):
        return {"file": path, "offset": _ORIGIN, "sample": _N_SHIFTS}
    in_24ths = np.random.default_rng(0).choice([0, 3, 4, 6, 8, 9, 12], (_N_SHIFTS, 11))
    signs = np.random.default_rng(1).choice([-1, 1], in_24ths.shape)
    return [[f"{x}/24" for x in row] for row in 24 * np.array(_ORIGIN) + signs * in_24ths]


def _holds(reading: NDArray[np.float64], p: fmpq, q: fmpq) -> bool:
    """Say whether some multiple of the exact p and q may lie within the radius of a reading."""
    near_p, near_q, radius = (rational.number(Fraction(x)) for x in reading.tolist())
    return bool(abs(near_p * q - near_q * p) <= radius * (abs(p) + abs(q)))


def _confirm_against_exact(device: Device) -> None:
    field, start, trajectory = cmf.pfq(6, 5, z=1), [2] * 6 + [4] * 5, _ORIGIN
    plan = Plan.of({"field": field, "start": start, "trajectory": trajectory})
    [[reading]] = filters.estimates(plan, range(1), [50], device).readings
    exact = rational.number(field.convergent(start, trajectory, 50))
    is_tight = reading[2] < 1e-3 * abs(reading[1])
    confirm(is_tight and _holds(reading, exact, fmpq(1)), "a float walk through 6F5")


def _checked_by_flint(field: cmf.CMF, keys: Keys, count: int, device: Device) -> int:
    """Check random walks in rationals, at depth 2: at the full depth each takes FLINT seconds.

    None may be outside its radius, in one word or in two. It returns how many were compared, since
    over half meet a pole on the plain path.
    """
    plan, rule = Plan.of(keys | {"sample": count}), rule_of(field)
    both = [filters.estimates(plan, range(count), [2], device, words) for words in (1, 2)]

    def agrees(index: int) -> bool | None:
        start, direction = plan.space[index]
        point = [fmpq_poly([rational.number(x)]) for x in start]
        product = product_from(rule, point, [2 * int(x) for x in direction])
        if product is None:
            return None
        readings = [found.readings[0, index] for found in both]
        known = [reading for reading in readings if np.isfinite(reading).all()]
        if not known:  # a step may have a pole that the product of two has not
            return None
        p, q = (row[-1][0] for row in product.entries[:2])
        return all(_holds(reading, p, q) for reading in known)

    compared = [found for found in map_items(agrees, range(count)) if found is not None]
    confirm(len(compared) > count // 5 and all(compared), "the float pass over 6F5")
    return len(compared)


def _timed(work: str, keys: Keys, device: Device) -> tuple[float, NDArray[np.uint8]]:
    """Give walks a second and their decisions, once some readings have matched the CPU's."""
    plan = Plan.of(keys | {"filter": {"near": "zeta(5)", "tolerance": 1e-9}})
    walks = range(plan.space.count)
    if isinstance(device, Gpu):
        for words, count in (1, _N_CHECKED), (2, _N_CHECKED // 10):
            found, expected = (
                filters.estimates(plan, walks[-count:], [plan.depth], where, words).readings
                for where in (device, registry.host())
            )
            confirm(np.array_equal(found, expected, equal_nan=True), work)
    else:
        filters.float_decisions(plan, walks[:_N_SHIFTS], device)  # the tape is recorded once
    started = time.perf_counter()
    decisions = filters.float_decisions(plan, walks, device)
    return len(walks) / (time.perf_counter() - started), decisions
