"""Searches that keep only their hits, from the keys to the last row."""

from collections.abc import Iterator
from dataclasses import replace

from modulon import cmf
from modulon.bench.measure import Row, Settings, confirm, seconds
from modulon.cmf.sweep.plan import Plan
from modulon.device import cores
from modulon.device.base import Device
from modulon.device.gpu import Gpu

_FAMILY = {"a": "a3*n^3 + a2*n^2 + a1*n + a0", "b": "b6*n^6"}
_APERY = {"a3": 34, "a2": 51, "a1": 27, "a0": 5, "b6": -1}
# The family on which the Ramanujan Machine's test was timed, at 40 formulas a second on a core.
_PEER_FAMILY = {"a": "u*(n^3 + (n + 1)^3) + v*(2n + 1)", "b": "-w^2*n^6"}
_PEER_RATE = 40
_GPU_RATE = 300_000


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    small = settings.small(device)
    if isinstance(device, Gpu):
        row = _reduction(device, 1 if small else 16, small)
        on_cores = _reduction(None, 1 if small else 2, small).value
        row = replace(row, peer=f"{cores.threads()} cores", peer_value=on_cores)
        yield replace(row, target=None if small else _GPU_RATE)
        return
    target = None if small else 50 * _PEER_RATE
    with cores.limits(threads=1):
        for row in (_symmetric(small), _reduction(None, 1, small)):
            raced = replace(row, peer="the Ramanujan Machine", peer_value=_PEER_RATE, quoted=True)
            yield replace(raced, work=f"{row.work}, one core", target=target)
    yield _named(small)


def _reduction(gpu: Device | None, largest_b: int, small: bool) -> Row:
    spread = {"a3": 40, "a2": 100, "a1": 100, "a0": 10}
    grid = {x: range(_APERY[x], _APERY[x] + 3) if small else range(spread[x]) for x in spread}
    keys = {"family": _FAMILY, "coefficients": grid | {"b6": range(-largest_b, largest_b)}}
    return _rate("formulas of Apéry's degrees", keys, "factorial_reduction", "6/zeta(3)", gpu)


def _symmetric(small: bool) -> Row:
    """One formula in some thousands is a hit here, and naming those takes most of the time."""
    grid = {"u": range(1, 3 if small else 41), "v": range(-2, 2) if small else range(-100, 100)}
    keys = {"family": _PEER_FAMILY, "coefficients": grid | {"w": range(1, 2 if small else 9)}}
    return _rate("symmetric formulas", keys, "factorial_reduction", "1/zeta(3)")


def _named(small: bool) -> Row:
    values = range(1, 3 if small else 18)
    family = {"a": "(2n + 1)(u*n*(n + 1) + v)", "b": "-w*n^6"}
    keys = {"family": family, "coefficients": {"each": values}, "depth": 200}
    return _rate(f"formulas, {cores.threads()} cores", keys, "named", "1/zeta(3)", samples=1)


def _rate(
    what: str,
    keys: dict[str, object],
    select: str,
    name: str,
    gpu: Device | None = None,
    samples: int = 3,
) -> Row:
    """Time a search, whose hits must include one with this name."""
    count, device = Plan.of(keys).space.count, str(gpu or "cpu")
    work = f"select={select} of {count:,} {what}"

    def search() -> None:
        hits = cmf.search(device=device, select=select, **keys)
        confirm(name in [row["identified"] for row in hits], work)

    return Row(work, device, count / seconds(search, samples=samples), "formulas/s")
