"""Known answers for ranked searches, which a GPU classifies by itself."""

from modulon import cmf
from modulon.cmf import reference
from modulon.cmf.sweep.backends.gpu_classifier import classify_all
from modulon.cmf.sweep.plan import Plan
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.io.text import Json
from modulon.selftest import expect

_DEPTH = 8


def _statuses(device: Device, **keys: Json) -> dict[str, int]:
    """Count a search's statuses. On a GPU, count only those that it decides without the host."""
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


CHECKS = {"a ranked family": _family, "a ranked field": _field}
