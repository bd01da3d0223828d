"""A search on 1 to 16 MPI ranks of this machine, on ranks that share a card, and rank 0's ceiling.

`rows` starts this module under mpiexec. The times are those of the library's call, from the keys
to the named ranking; they leave out the launch.
"""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from modulon import cmf
from modulon.bench.measure import Row, Settings, confirm
from modulon.cmf.sweep.outputs import output
from modulon.cmf.sweep.outputs.tally import N_SHOWN, Tally
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.run import Report
from modulon.device import cores, registry
from modulon.device.base import Device
from modulon.parallel.messages import wait_for
from modulon.parallel.pools import Worker
from modulon.parallel.ranks import Ranks

_RANK_COUNTS = (1, 2, 4, 8, 16)
_RANKS_ON_A_CARD = (1, 2, 4)
_OPEN_MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    """There are none without mpi4py and mpiexec."""
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if not (launcher and find_spec("mpi4py")):
        return
    is_small = settings.small(device)
    most = max(n for n in _RANK_COUNTS if n <= max(2, cores.threads()))
    n_ranks = 2 if is_small else most if device.kind == "cpu" else _RANKS_ON_A_CARD[-1]
    program = sys.executable, "-m", "mpi4py", "-m", __name__, str(device), str(int(is_small))
    command = launcher, "-n", str(n_ranks), *program
    environment = _OPEN_MPI_SETTINGS | dict(os.environ)
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as ranks:
        yield from (Row(**json.loads(line)) for line in ranks.stdout or () if line.startswith(b"{"))
    if ranks.returncode:
        raise ChildProcessError(f"the benchmark's ranks failed with status {ranks.returncode}")


def _keys(count: int, depth: int) -> dict[str, Any]:
    """Formulas of Apery's degrees, of which his own is the first and the best."""
    return {
        "family": {"a": "34*n**3 + 51*n**2 + c1*n + c0", "b": "-n**6"},
        "coefficients": {"c0": range(5, 5 + count // 100), "c1": range(27, 127)},
        "depth": depth,
    }


def _search_rate(count: int, depth: int, device: str, comm: Any) -> float:
    apery = cmf.PCF("34*n**3 + 51*n**2 + 27*n + 5", "-n**6").delta(depth)
    started = time.perf_counter()
    [best] = cmf.search(**_keys(count, depth), top=1, device=device, comm=comm)
    elapsed = time.perf_counter() - started
    confirm(math.isclose(best["delta"], apery), "the sweep around Apery's formula")
    return count / elapsed


def _on_first_ranks(world: Any, n_ranks: int, measure: Callable[[Any], float]) -> float:
    """The other ranks sleep meanwhile."""
    comm = world.Split(world.rank < n_ranks)
    value = measure(comm) if world.rank < n_ranks else math.nan
    wait_for(world.Ibarrier().Test)
    comm.Free()
    return value


def _scaling(world: Any, is_small: bool) -> Iterator[Row]:
    each, depth = (100, 50) if is_small else (300, 1000)
    work = f"search of a family, exact delta at depth {depth}"
    with cores.limits(threads=1):
        _search_rate(100, 50, "cpu", None)  # fills the caches of constants
        alone = _on_first_ranks(world, 1, lambda _: _search_rate(each, depth, "cpu", None))
    yield Row(f"{work}, one core without MPI", "cpu", alone, "walks/s")
    for n in (n for n in reversed(_RANK_COUNTS) if n <= world.size):
        rate = _on_first_ranks(world, n, lambda c: _search_rate(c.size * each, depth, "cpu", c))
        yield Row(f"{work}, {n} rank{'s' * (n > 1)}", "cpu", rate, "walks/s")
        target = 70 if n == 16 else None
        yield Row("the same: efficiency", "cpu", 100 * rate / (n * alone), "%", target=target)


def _sharing_a_card(world: Any, device: str, is_small: bool) -> Iterator[Row]:
    count, depth = (100, 20) if is_small else (1_000_000, 1000)
    named = f"{registry.get(device).kind}:{registry.get(device).index}"
    _search_rate(max(100, count // 20), depth, named, world.Split(world.rank))  # each one compiles
    for n in (n for n in _RANKS_ON_A_CARD if n <= world.size):
        rate = _on_first_ranks(world, n, lambda comm: _search_rate(count, depth, named, comm))
        work = f"search of {count:,} formulas, depth {depth}, {n} rank{'s' * (n > 1)} on one card"
        yield Row(work, device, rate, "walks/s")


def _coordinator_rate(comm: Any, n_batches: int, batch_size: int, top: int | None) -> float:
    """Batches a second into a result file, from workers that answer at once with stored rows."""
    plan = Plan.of(_keys(100 * -(-n_batches * batch_size // 100), 1000) | {"top": top})
    [row] = cmf.search(**_keys(100, 1000), sample=1)
    tally = Tally(top)
    with tempfile.TemporaryDirectory() as folder, Ranks(comm) as team:
        path = Path(folder, "rows.jsonl")
        with output.opened(path, plan, "0", overwrite=False) as journal:
            lines = b"" if top else journal.encoding.lines([row]) * batch_size
            contenders = [dict(row) for _ in range(1 if top else N_SHOWN)]
            report = Report(Counter(ok=batch_size), contenders, [], [], lines)
            worker = Worker(lambda *_: report, registry.host(), (batch_size, batch_size))
            started = team.from_leader(time.perf_counter())
            items = range(n_batches * batch_size)
            with closing(team.share([worker], items, lambda: tally.ranking.floor)) as reports:
                for _, found in reports:
                    tally.add(found.statuses, found.contenders, found.errors)
                    journal.add(found.lines, tally)
            journal.finish(tally)
            elapsed = time.perf_counter() - started
        confirm(not team.leads or tally.n_done == len(items), "the coordinator")
    return n_batches / elapsed


def _ceiling(world: Any, is_small: bool) -> Iterator[Row]:
    work = f"rank 0 of {world.size} with idle workers"
    rate = _coordinator_rate(world, 100 if is_small else 10_000, 1, top=100)
    yield Row(f"{work}, keeping the top 100", "cpu", rate, "batches/s")
    rate = _coordinator_rate(world, 4 if is_small else 250, 4000, top=None)
    yield Row(f"{work}, writing every row", "cpu", 4000 * rate, "rows/s")


def _measure(device: str, is_small: bool) -> None:
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    if device == "cpu":
        parts = [_scaling(world, is_small), _ceiling(world, is_small)]
    else:
        parts = [_sharing_a_card(world, device, is_small)]
    for part in parts:
        for row in part:
            if world.rank == 0:
                print(json.dumps(asdict(row)), flush=True)


if __name__ == "__main__":
    _measure(sys.argv[1], sys.argv[2] == "1")
