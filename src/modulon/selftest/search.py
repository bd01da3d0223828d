"""Known answers for ranked searches, which measure only their best walks exactly."""

import math
from contextlib import closing

from modulon import cmf
from modulon.cmf import reference
from modulon.cmf.sweep.backends.gpu_classifier import classify_all
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.strategies import strategy_for
from modulon.cmf.sweep.strategies.ranking import ExactRanking
from modulon.device import registry
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.io.text import Json
from modulon.parallel.lazy_pool import LazyPool
from modulon.selftest import expect

_DEPTH = 8


def _statuses(device: Device, **keys: Json) -> dict[str, int]:
    """Count a search's statuses. On a GPU, count only those that need no exact pass."""
    if isinstance(device, Gpu):
        found = classify_all(device, Plan.of(keys)).statuses()
        return dict(sorted(found.items()))
    statuses = [row["status"] for row in cmf.search(device=str(device), **keys)]
    return {status: statuses.count(status) for status in sorted(statuses)}


def _family(device: Device) -> None:
    keys: dict[str, Json] = {"family": {"a": "2*n + 1", "b": "c*n**2"}, "depth": _DEPTH}
    keys["coefficients"] = {"c": [1, 0, -2]}
    expect("the statuses", _statuses(device, **keys), {"not_converging": 1, "ok": 1, "rational": 1})
    missed = _statuses(device, limit="5/4", **keys)
    expect("those for a wrong limit", missed, {"not_converging": 2, "rational": 1})
    [best] = cmf.search(top=1, device=str(device), **keys)
    known = reference.blind_delta(lambda n: 2 * n + 1, lambda n: n**2, _DEPTH)
    expect("the best delta", f"{best['delta']:.9f}", f"{known:.9f}")


def _field(device: Device) -> None:
    pairs = [[(1, "1/2"), (1, 1)], [(2, 1), (-1, 0)]]
    statuses = _statuses(device, field="pi", pairs=pairs, depth=_DEPTH)
    expect("the statuses", statuses, {"ok": 1, "pole": 1})


def _ranked_fields(device: Device) -> None:
    """A GPU on a processor classifies the first search's walks, and multiplies the second's."""
    small: dict[str, Json] = {"field": "zeta3", "start": {"each": [-3, 1, "3/2"]}}
    small["trajectory"] = [(1, 0), (1, 1), (2, 1)]
    large: dict[str, Json] = {"field": "4F3_z1", "start": {"each": [1, "3/2", 4]}, "sample": 8}
    large["trajectory"] = {"x0": 1, "y0": 1, "each": [0, 1]}
    for keys in (small, large):
        plan = Plan.of(keys | {"depth": 24, "top": 3})
        with closing(LazyPool(plan)) as pool:
            both = strategy_for(pool, device), ExactRanking(pool, registry.host_for(device))
            found, known = (x.evaluate(range(plan.space.count), -math.inf) for x in both)
        expect(f"the statuses in {keys['field']}", +found.statuses, +known.statuses)
        expect("its best rows", found.best, known.best)


CHECKS = {"a ranked family": _family, "a field's statuses": _field, "ranked fields": _ranked_fields}
