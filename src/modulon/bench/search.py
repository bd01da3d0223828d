"""Whole searches on a GPU, beside the same searches on all the cores."""

import json
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator, Sized
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from modulon import cmf
from modulon.bench.measure import Row, Settings, confirm
from modulon.bench.memory import command_cost
from modulon.cmf.classifier.jobs import State
from modulon.cmf.sweep.backends.gpu_classifier import classify_all
from modulon.cmf.sweep.exact_pass import measure_walks
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks.batches import map_items
from modulon.device import cores, registry
from modulon.device.base import Device
from modulon.device.gpu import Gpu

_FAMILY = """
family = { a = "a3*n^3 + a2*n^2 + a1*n + a0", b = "-b6*n^6 + b5*n^5 + b4*n^4" }
[coefficients]
a3 = { from = 30, to = 39 }
a2 = { from = 46, to = 55 }
a1 = { from = 22, to = 31 }
a0 = { from = 1, to = 10 }
b6 = { from = 1, to = 10 }
each = { from = -4, to = 5 }
"""
_FIELD = """
field = "zeta3"
start = { each = { from = 1, to = 250 } }
trajectory = { each = { from = 0, to = 3 } }
"""
_N_CHECKED = 10_000


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    if not isinstance(device, Gpu):
        return
    small = settings.small(device)
    family = _command("formulas of Apéry's degrees", _FAMILY, 1000, device, small)
    yield replace(family, target=None if small else 400_000)
    field = _command("starts and trajectories of zeta3", _FIELD, 500, device, small)
    sixteen_cores = field.peer_value if cores.threads() == 16 and not small else None
    yield replace(field, target=sixteen_cores and 20 * sixteen_cores)
    yield _every_row(device, small)
    yield _deltas(device, small)


def _command(what: str, search: str, depth: int, gpu: Gpu, small: bool) -> Row:
    """The command runs twice, since the check's sample is too small to compile all its kernels."""
    search = ("depth = 20\nsample = 200" if small else f"depth = {depth}") + search
    keys = tomllib.loads(search)
    plan = Plan.of(keys)
    work = f"modulon search --top 100 of {plan.space.count:,} {what}, depth {plan.depth}"
    sample = keys | {"sample": min(plan.space.count, _N_CHECKED), "top": 100}
    confirm(_agrees_with_the_cpu(Plan.of(sample), gpu), work)

    started = time.perf_counter()
    best_of_sample = next(cmf.search(device="cpu", **sample))
    on_the_cores = sample["sample"] / (time.perf_counter() - started)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "search.toml")
        path.write_text(search)
        arguments = "search", path, "--top", 100, "--json", "--device", gpu
        for _ in range(1 if small else 2):
            printed, seconds, _ = command_cost(*arguments)
    confirm(json.loads(printed)[0]["delta"] >= best_of_sample["delta"], work)
    peer = f"{cores.threads()} cores, on {sample['sample']:,} of them"
    return Row(work, str(gpu), plan.space.count / seconds, "walks/s", peer, on_the_cores)


def _agrees_with_the_cpu(plan: Plan, gpu: Gpu) -> bool:
    """Check each status against FLINT's, and each delta's bounds. 99% must have a status."""
    indices = np.arange(plan.space.count)
    found = classify_all(gpu, plan)
    lower, upper = map(gpu.download, (found.lower_bounds, found.upper_bounds))

    def agrees(index: int) -> bool:
        row = measure_walks(plan, [index], registry.host())[0].row
        if row["status"] != State(found.states[index]).name.lower():
            return False
        return row["delta"] is None or bool(lower[index] <= row["delta"] <= upper[index])

    decided = indices[found.states != State.UNDECIDED].tolist()
    return len(decided) >= 0.99 * len(indices) and all(map_items(agrees, decided))


def _every_row(gpu: Gpu, small: bool) -> Row:
    count, depth = (20, 20) if small else (10_000, 1000)
    keys = tomllib.loads(_FAMILY) | {"sample": count, "depth": depth}
    work = f"cmf.search of {count:,} formulas, depth {depth}, every row kept"
    row = _whole_call(work, lambda device: [*cmf.search(device=device, **keys)], gpu)
    sixteen_cores = row.peer_value if cores.threads() == 16 and not small else None
    return replace(row, target=sixteen_cores and 3 * sixteen_cores)


def _deltas(gpu: Gpu, small: bool) -> Row:
    count, depth = (20, 20) if small else (4000, 1000)
    formulas = [
        (f"34*n**3 + 51*n**2 + {27 + k // 10}*n + {5 + k % 10}", "-n**6") for k in range(count)
    ]
    work = f"cmf.deltas of {count:,} formulas, depth {depth}, host to host"
    return _whole_call(work, lambda device: cmf.deltas(formulas, depth, device=device), gpu)


def _whole_call(work: str, call: Callable[[str], Sized], gpu: Gpu) -> Row:
    """Time a call that gives a result for each walk. The check compiles the GPU's kernels."""

    def rate(device: str) -> float:
        started = time.perf_counter()
        return len(call(device)) / (time.perf_counter() - started)

    confirm(call("cpu") == call(str(gpu)), work)
    on_gpu, on_the_cores = (median(map(rate, [device] * 3)) for device in (str(gpu), "cpu"))
    return Row(work, str(gpu), on_gpu, "walks/s", f"{cores.threads()} cores", on_the_cores)
