"""Times a search on 1 to 16 MPI ranks of this machine and on ranks that share a GPU, and rank 0.

`rows` starts this module under mpiexec. The times are those of the library's call, from the keys
to the named ranking; they leave out the launch.
"""

from __future__ import annotations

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
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from modulon import cmf
from modulon.bench.measure import Row, Settings, confirm
from modulon.bench.memory import WAITING
from modulon.cmf.sweep.outputs import output
from modulon.cmf.sweep.outputs.totals import N_SHOWN, BatchResult, Totals
from modulon.cmf.sweep.plan import Plan
from modulon.device import cores, registry
from modulon.device.base import Device
from modulon.io.text import Json
from modulon.parallel.mpi_executor import MpiExecutor
from modulon.parallel.mpi_pool import wait_for
from modulon.parallel.workers import Worker

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_RANK_COUNTS = (1, 2, 4, 8, 16)
_RANKS_ON_A_GPU = (1, 2, 4)
_OPEN_MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    """Yield the benchmark's rows. There are none without mpi4py and mpiexec."""
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if not (launcher and find_spec("mpi4py")):
        return
    is_small = settings.small(device)
    most = max(n for n in _RANK_COUNTS if n <= max(2, cores.threads()))
    n_ranks = 2 if is_small else most if device.kind == "cpu" else _RANKS_ON_A_GPU[-1]
    program = sys.executable, "-m", "mpi4py", "-m", __name__, str(device), str(int(is_small))
    command = launcher, "-n", str(n_ranks), *program
    environment = _OPEN_MPI_SETTINGS | dict(os.environ) | WAITING
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as ranks:
        yield from (Row(**json.loads(line)) for line in ranks.stdout or () if line.startswith(b"{"))
    if ranks.returncode:
        raise ChildProcessError(f"the benchmark's ranks failed with status {ranks.returncode}")


def _keys(count: int, depth: int) -> dict[str, Json]:
    """Describe formulas of Apery's degrees, of which his own is the first and the best."""
    return {
        "family": {"a": "34*n**3 + 51*n**2 + c1*n + c0", "b": "-n**6"},
        "coefficients": {"c0": range(5, 5 + count // 100), "c1": range(27, 127)},
        "depth": depth,
    }


def _search_rate(count: int, depth: int, device: str, comm: Intracomm | None) -> float:
    apery = cmf.PCF("34*n**3 + 51*n**2 + 27*n + 5", "-n**6").delta(depth)
    started = time.perf_counter()
    [best] = cmf.search(**_keys(count, depth), top=1, device=device, comm=comm)
    elapsed = time.perf_counter() - started
    confirm(math.isclose(best["delta"], apery), "the sweep around Apery's formula")
    return count / elapsed


def _on_first_ranks(world: Intracomm, n_ranks: int, measure: Callable[[Intracomm], float]) -> float:
    """Run `measure` on the first ranks, while the others sleep."""
    comm = world.Split(world.rank < n_ranks)
    value = measure(comm) if world.rank < n_ranks else math.nan
    wait_for(world.Ibarrier().Test)
    comm.Free()
    return value


def _scaling(world: Intracomm, is_small: bool) -> Iterator[Row]:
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


def _sharing_a_gpu(world: Intracomm, device: str, is_small: bool) -> Iterator[Row]:
    count, depth = (100, 20) if is_small else (1_000_000, 1000)
    named = f"{registry.get(device).kind}:{registry.get(device).index}"
    _search_rate(max(100, count // 20), depth, named, world.Split(world.rank))  # each one compiles
    for n in (n for n in _RANKS_ON_A_GPU if n <= world.size):
        rate = _on_first_ranks(world, n, lambda comm: _search_rate(count, depth, named, comm))
        work = f"search of {count:,} formulas, depth {depth}, {n} rank{'s' * (n > 1)} on one GPU"
        yield Row(work, device, rate, "walks/s")


def _coordinator_rate(comm: Intracomm, n_batches: int, batch_size: int, top: int | None) -> float:
    """Measure the batches a second into a result file, from workers that return stored rows."""
    plan = Plan.of(_keys(100 * -(-n_batches * batch_size // 100), 1000) | {"top": top})
    [row] = cmf.search(**_keys(100, 1000), sample=1)
    totals = Totals(top)
    with tempfile.TemporaryDirectory() as folder, MpiExecutor(comm) as executor:
        path = Path(folder, "rows.jsonl")
        with output.opened(path, plan, "0", overwrite=False) as file:
            lines = b"" if top else file.encoding.lines([row]) * batch_size
            best = [dict(row) for _ in range(1 if top else N_SHOWN)]
            stored = BatchResult(Counter(ok=batch_size), best, [], [], lines)
            sizes = batch_size, batch_size
            worker = Worker[float | None, BatchResult](lambda *_: stored, registry.host(), sizes)
            started = executor.broadcast(time.perf_counter())
            items = range(n_batches * batch_size)
            with closing(executor.map([worker], items, lambda: totals.ranking.threshold)) as found:
                for _, result in found:
                    totals.add(result)
                    file.add(result.encoded_rows, totals)
            file.finish(totals)
            elapsed = time.perf_counter() - started
        confirm(not executor.is_root or totals.n_done == len(items), "the coordinator")
    return n_batches / elapsed


def _coordinator_limits(world: Intracomm, is_small: bool) -> Iterator[Row]:
    work = f"rank 0 of {world.size} with idle workers"
    rate = _coordinator_rate(world, 100 if is_small else 10_000, 1, top=100)
    yield Row(f"{work}, keeping the top 100", "cpu", rate, "batches/s")
    rate = _coordinator_rate(world, 4 if is_small else 250, 4000, top=None)
    yield Row(f"{work}, writing every row", "cpu", 4000 * rate, "rows/s")


def _measure(device: str, is_small: bool) -> None:
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    on_cpu = chain(_scaling(world, is_small), _coordinator_limits(world, is_small))
    for row in on_cpu if device == "cpu" else _sharing_a_gpu(world, device, is_small):
        if world.rank == 0:
            print(json.dumps(asdict(row)), flush=True)


if __name__ == "__main__":
    _measure(sys.argv[1], sys.argv[2] == "1")
