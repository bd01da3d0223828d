"""Searches that try many trajectories through a field, in walks a second, and their memory.

``measure(WORKLOADS["2F1 box"], device, Settings())`` times one of them.
"""

import importlib.util
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from modulon import cmf
from modulon.bench import directions_peer
from modulon.bench.cmf import PEER
from modulon.bench.measure import Measurement, Row, Settings, confirm
from modulon.bench.memory import command_cost
from modulon.cmf.sweep.outputs.rows import ResultRow, rank
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.run import Sweep
from modulon.device import compiling, cores
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.io.text import Json
from modulon.parallel.executor import Executor

_Outcome: TypeAlias = tuple[list[ResultRow], Counter[str]]
"""The best rows of a search, and how many of its walks have each status."""

_TOP = 100
_CHECKED_TOP = 10  # so few that the ranking has to leave walks out
_CHECKED_PER_THREAD = 40
_SMALL = {"sample": 12, "depth": 40}
_PEER_SECONDS, _SMALL_PEER_SECONDS = 2.0, 0.5
_FLAT = 1.25  # the most that memory may grow with a hundred times the walks
_MANY_WALKS = """
field = {{ p = 3, q = 2, z = 1 }}
depth = 200
top = 100
sample = {count}
[start]
y0 = {{ from = 2, to = 15 }}
y1 = {{ from = 2, to = 15 }}
each = {{ from = 1, to = 6 }}
[trajectory]
y0 = {{ from = 0, to = 2 }}
y1 = {{ from = 0, to = 2 }}
each = {{ from = 1, to = 3 }}
"""


@dataclass(frozen=True)
class Workload:
    """A search, and its targets as multiples of the rate of modulon 0.1 on 16 cores."""

    name: str
    keys: dict[str, Json]
    """The arguments of `cmf.search`, other than ``top`` and ``device``."""
    old_rate: int = 0
    cpu_gain: int | None = None
    gpu_gain: int | None = None
    """Without one, a GPU must be no slower than the cores, if they have a target."""


def _box(first: int, last: int) -> dict[str, Json]:
    return {"each": {"from": first, "to": last}}


def _pfq(z: int, start: str, trajectory: Json, **keys: Json) -> dict[str, Json]:
    """Describe a search of pFq(z) with p = q + 1, from the x and then the y of a start."""
    q = len(start.split()) // 2
    field = {"p": q + 1, "q": q, "z": z}
    return {"field": field, "start": [start.split()], "trajectory": trajectory, "depth": 200} | keys


def _shard(q: int, xs: tuple[int, int], ys: tuple[int, int]) -> dict[str, Json]:
    return _box(*xs) | {f"y{k}": _box(*ys)["each"] for k in range(q)}


_DUAL: dict[str, Json] = {"column": 0, "inverse_transpose": True, "target": "zeta(3)"}
_ZETA3 = {"field": "zeta3", "start": _box(1, 39), "trajectory": _box(1, 3), "target": "zeta(3)"}
_LUMI_SHIFT = "9/8 7/8 3/4 2/3 5/8 1/2 3/2 3/2 3/2 3/2 3/2"
_TABLE = (
    Workload("2F1 box", _pfq(-1, "1 1 2", _box(0, 14), sample=3000), 1450, 18),
    Workload("3F2 box", _pfq(1, "1 1 1 2 2", _box(0, 5), sample=3000), 895, 80),
    Workload("4F3 with a target", _pfq(1, "1 1 1 1 2 2 2", _box(0, 3), target="zeta(3)"), 481, 35),
    Workload("zeta3 with a target", {**_ZETA3, "sample": 5000, "depth": 300}, 3370, 10),
    Workload("wide 2F1", _pfq(-1, "1 1 2", _box(0, 31)), 509, 17, 110),
    Workload("wide 3F2", _pfq(1, "1 1 1 2 2", _box(0, 9)), 438, 85, 240),
    Workload("signed 3F2", _pfq(1, "1/2 1/2 1 3/2 2", _box(-4, 4))),
    Workload("2F1 shard", _pfq(-1, "1 1 2", _shard(1, (1, 20), (21, 40))), 471, 5, 30),
    Workload("3F2 shard", _pfq(1, "2 2 2 4 4", _shard(2, (1, 6), (9, 18))), 542, 5, 30),
    Workload("4F3 shard", _pfq(1, "2 2 2 2 4 4 4", _shard(3, (1, 3), (4, 8)), **_DUAL), 402, 5, 20),
    Workload("4F3 box", _pfq(1, "2 2 2 2 4 4 4", _box(0, 4), **_DUAL)),
    Workload("6F5 from a LUMI shift", _pfq(1, _LUMI_SHIFT, _box(-2, 2), sample=500), 86, 5, 15),
)
WORKLOADS = {workload.name: workload for workload in _TABLE}


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    for workload in WORKLOADS.values():
        yield measure(workload, device, settings)
    yield from memory(device, settings)


def measure(workload: Workload, device: Device, settings: Settings, *, peer: bool = True) -> Row:
    """Check and time one workload. A GPU's peer is the cores, and theirs is ramanujantools."""
    small = settings.small(device)
    keys = workload.keys | (_SMALL if small else {})
    count, n_threads = Plan.of(keys).space.count, cores.threads()
    work = f"{workload.name}: top {_TOP} of {count:,} walks, depth {keys['depth']}"
    sample = keys | {"sample": min(count, _CHECKED_PER_THREAD * n_threads)}
    exact = list(cmf.search(device="cpu", **sample))
    confirm(all(row["status"] != "error" for row in exact), work)

    best = sorted((row for row in exact if row["status"] == "ok"), key=rank)[:_CHECKED_TOP]
    expected = best, Counter(row["status"] for row in exact)

    def checked_rate(name: str) -> tuple[float, _Outcome]:
        with compiling.always_waiting():
            confirm(_search(sample, _CHECKED_TOP, name) == expected, work)
            seconds, outcome = _timed(keys, name)
        return count / seconds, outcome

    rate, outcome = checked_rate(str(device))
    peer_name, peer_rate = None, None
    if isinstance(device, Gpu):
        if peer:
            peer_name, (peer_rate, on_the_cores) = f"{n_threads} cores", checked_rate("cpu")
            confirm(outcome == on_the_cores, work)  # the sample is too small to reach the GPU
        target = workload.old_rate * workload.gpu_gain if workload.gpu_gain else peer_rate
    else:
        if peer:
            peer_name, peer_rate = _peer(keys, exact, work, small)
        target = workload.old_rate * (workload.cpu_gain or 0) * n_threads / 16
    goal = target if workload.cpu_gain and not small else None
    return Row(work, str(device), rate, "walks/s", peer_name, peer_rate, target=goal)


def _search(keys: dict[str, Json], top: int, device: str) -> _Outcome:
    """Do what `cmf.search` does, and keep the counts too."""
    sweep = Sweep(Plan.of(keys | {"top": top}), Executor(), device)
    return list(chain.from_iterable(sweep.batches())), sweep.totals.statuses


def _timed(keys: dict[str, Json], device: str) -> tuple[Measurement, _Outcome]:
    """Time a long search once. Take the median of three for a short one, after an untimed call.

    A GPU always has that call, in which it compiles.
    """
    outcomes = []

    def once() -> float:
        started = time.perf_counter()
        outcomes.append(_search(keys, _TOP, device))
        return time.perf_counter() - started

    times = [once()]
    if times[0] < 1 or device != "cpu":
        times = [once()]
    if times[0] < 1:
        times += once(), once()
    return Measurement(statistics.median(times), times), outcomes[-1]


def _peer(
    keys: dict[str, Json], exact: list[ResultRow], work: str, small: bool
) -> tuple[str, float | None]:
    if importlib.util.find_spec(PEER) is None:
        return f"{PEER} is not installed", None
    seconds = _SMALL_PEER_SECONDS if small else _PEER_SECONDS
    outcomes = directions_peer.outcomes(keys, exact, seconds)
    if not outcomes:
        return f"{PEER} finished no walk in {seconds:g} s", None
    compared = [outcome.agrees for outcome in outcomes if outcome.agrees is not None]
    confirm(all(compared), work)
    rate = cores.threads() * len(outcomes) / sum(outcome.seconds for outcome in outcomes)
    return f"{PEER} on {len(outcomes)} of them, {len(compared)} deltas compared", rate


def memory(device: Device, settings: Settings) -> Iterator[Row]:
    """Measure the whole command. Ten million walks would take minutes on a small machine."""
    small = settings.small(device)
    counts = (10, 100) if small else (10**5, 10**7 if cores.threads() >= 8 else 10**6)
    target = None
    for count in counts:
        work = f"modulon search --top {_TOP} of {count:,} walks of 3F2: its largest process"
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "search.toml")
            path.write_text(_MANY_WALKS.format(count=count))
            printed, _, peak = command_cost("search", path, "--device", device)
        confirm(f"{count:,} walks" in printed and "error" not in printed, work)
        yield Row(work, str(device), peak / 2**20, "MiB", target=target)
        target = None if small else _FLAT * peak / 2**20
