"""The float pass of a search, from the numbers of its walks to their verdicts on the host."""

import math
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
from flint import fmpq_poly

from modulon import cmf
from modulon.bench.measure import Row, Settings, confirm, seconds
from modulon.cmf import rational
from modulon.cmf.batches import map_items
from modulon.cmf.field import rule_of
from modulon.cmf.floats.tape import WALKING
from modulon.cmf.sweep import screen
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.trajectory import product_from
from modulon.device import cpu, registry
from modulon.device.base import Device
from modulon.device.gpu import Gpu

_TARGET = 200_000
_UNIT_STEPS = 20_000
_MEAN_UNIT_STEPS = 11 * 12 / 7  # of a trajectory with eleven entries from -3 to 3
_ORIGIN = [1] * 6 + [2] * 5
_N_SHIFTS = 200
_N_CHECKED = 10_000
_FAMILY = {"a": "a2*n^2 + a1*n + a0", "b": "-b4*n^4 + b3*n^3"}


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    small, on_a_card = settings.small(device), isinstance(device, Gpu)
    count = _N_SHIFTS if small else 1_000_000 if on_a_card else 2000 * cpu.threads()
    depth = 20 if small else math.ceil(_UNIT_STEPS / _MEAN_UNIT_STEPS)
    _confirm_against_exact(device)

    trajectories = {"each": range(-3, 4), "sample": count // _N_SHIFTS}
    keys = {"field": cmf.pfq(6, 5, z=1), "start": _shifts(), "trajectory": trajectories}
    work = f"float pass over 6F5, depth {depth}"
    n_checked = _checked_by_flint(keys, 20 if small else min(count, _N_CHECKED * 5 // 2), device)
    plan, rate = _timed(work, keys | {"depth": depth}, device)
    yield Row(f"{work}, {n_checked:,} checked", str(device), rate, "walks/s")
    fates = screen.begin(plan, range(plan.space.count), [depth], device)().fates
    whole = rate * float(np.mean(fates == WALKING))
    target = _TARGET if on_a_card and not small else None
    yield Row(
        "the same: only walks that reach that depth", str(device), whole, "walks/s", target=target
    )

    depth = 20 if small else 1000
    starts = {"each": {"from": 1, "to": 1000, "step": "1/3"}, "sample": count // 25}
    zeta3 = {"field": "zeta3", "start": starts, "trajectory": {"each": range(1, 6)}}
    family = {"family": _FAMILY, "coefficients": {"each": range(1, 101)}, "sample": count}
    for name, keys in ("zeta3", zeta3), ("a family", family):
        work = f"float pass over {name}, depth {depth}"
        yield Row(work, str(device), _timed(work, keys | {"depth": depth}, device)[1], "walks/s")


def _shifts() -> Any:
    """The list of DreamsRNS-ROCm-LUMI if MODULON_6F5_SHIFTS names it, or else shifts like those."""
    if path := os.environ.get("MODULON_6F5_SHIFTS"):
        return {"file": path, "offset": _ORIGIN, "sample": _N_SHIFTS}
    in_24ths = np.random.default_rng(0).choice([0, 3, 4, 6, 8, 9, 12], (_N_SHIFTS, 11))
    signs = np.random.default_rng(1).choice([-1, 1], in_24ths.shape)
    return [[f"{x}/24" for x in row] for row in 24 * np.array(_ORIGIN) + signs * in_24ths]


def _confirm_against_exact(device: Device) -> None:
    field, start, trajectory = cmf.pfq(6, 5, z=1), [2] * 6 + [4] * 5, _ORIGIN
    plan = Plan.of({"field": field, "start": start, "trajectory": trajectory})
    [[value]] = screen.begin(plan, range(1), [50], device)().values
    exact = field.convergent(start, trajectory, 50)
    confirm(math.isclose(value, exact, rel_tol=1e-8), "a float walk through 6F5")


def _checked_by_flint(keys: dict[str, Any], count: int, device: Device) -> int:
    """Random walks at depth 2, in rationals: at the full depth each would take FLINT seconds.

    Returns how many were compared: over half meet a pole on the plain path, or have q = 0. Doubles
    may lose one in a hundred to cancellation.
    """
    plan, rule = Plan.of(keys | {"sample": count}), rule_of(keys["field"])
    [values] = screen.begin(plan, range(count), [2], device)().values

    def agrees(index: int) -> bool | None:
        start, direction = plan.space[index]
        point = [fmpq_poly([rational.number(x)]) for x in start]
        product = product_from(rule, point, [2 * int(x) for x in direction])
        if product is None or not product.entries[1][-1] or not math.isfinite(values[index]):
            return None
        exact = product.entries[0][-1][0] / product.entries[1][-1][0]
        return math.isclose(values[index], float(exact), rel_tol=1e-6, abs_tol=1e-12)

    compared = [found for found in map_items(agrees, range(count)) if found is not None]
    confirm(any(compared) and sum(compared) >= 0.99 * len(compared), "the float pass over 6F5")
    return len(compared)


def _timed(work: str, keys: dict[str, Any], device: Device) -> tuple[Plan, float]:
    """The plan and its walks a second, once some of its values have matched the CPU's."""
    plan = Plan.of(keys | {"filter": {"near": "zeta(5)", "tolerance": 1e-9}})
    walks = range(plan.space.count)
    found, expected = (
        screen.begin(plan, walks[-_N_CHECKED:], [plan.depth], where)().values
        for where in (device, registry.host())
    )
    confirm(np.array_equal(found, expected, equal_nan=True), work)
    return plan, len(walks) / seconds(lambda: screen.kept(plan, walks, device), device, samples=1)
