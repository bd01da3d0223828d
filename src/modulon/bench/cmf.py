"""Deltas and sweeps beside ramanujantools, their use of the cores, and their memory."""

import importlib.util
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice, product
from pathlib import Path
from typing import TYPE_CHECKING

from modulon import cmf
from modulon.bench.measure import Row, Settings, best, confirm, seconds
from modulon.cmf.expressions import rational
from modulon.cmf.sweep.inputs.formula_files import read_formulas
from modulon.device import cores
from modulon.device.base import Device

if TYPE_CHECKING:
    import ramanujantools.cmf
    import sympy

PEER = "ramanujantools"

_CLASSICAL = [("2*n + 1", "n**2"), ("2", "(2*n - 1)**2"), ("11*n**2 + 11*n + 3", "n**4")]
_NEAR_APERY = {"a": "34*n**3 + 51*n**2 + c1*n + c0", "b": "-n**6"}
_MANY_FORMULAS = """
family = {{ a = "a2*n^2 + a1*n + a0", b = "-b4*n^4 + b3*n^3" }}
depth = 200
top = 100
filter = {{ near = "8/pi**2", tolerance = 1e-9 }}
[coefficients]
a0 = {{ from = 1, to = {n_a0} }}
a1 = {{ from = 0, to = {last_a1} }}
a2 = {{ from = 1, to = 10 }}
each = {{ from = 1, to = 10 }}
"""

Deltas = Callable[[], Sequence[float | None]]
Point = Sequence[int | str]


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    if device.kind != "cpu":
        return
    with cores.limits(threads=1):
        yield _formulas(settings)
        yield _zeta3(settings)
        yield _6f5(settings)
    yield from _cores(settings)
    if Path("/proc/self/smaps_rollup").exists():
        yield from _memory(settings)


def _compare(work: str, ours: Deltas, peer: Callable[[], Deltas], goal: int | None) -> Row:
    """Time our deltas beside the peer's. The target is to be `goal` times as fast.

    The peer is timed once, since it caches what it derives; setting it up is not timed.
    """
    found = ours()
    confirm(None not in found, work)
    before = seconds(ours, samples=3)
    if importlib.util.find_spec(PEER) is None:
        return Row(work, "cpu", 1e3 * before, "ms", f"{PEER} is not installed")
    theirs, started = peer(), time.perf_counter()
    expected = theirs()
    peer_ms = 1e3 * (time.perf_counter() - started)
    # The peer rounds its blind limit, which moves the delta of a slow formula by up to 2e-5.
    pairs = zip(found, expected, strict=True)
    confirm(all(math.isclose(x or 0, y or 0, abs_tol=1e-4) for x, y in pairs), work)
    ms = 1e3 * best([before, seconds(ours, samples=3)])
    return Row(work, "cpu", ms, "ms", PEER, peer_ms, target=peer_ms / goal if goal else None)


def pi_formulas(settings: Settings) -> list[tuple[str, str]]:
    """Read euler2ai's 149 formulas for pi, if MODULON_PI_FORMULAS names a table of them."""
    table = None if settings.quick else os.environ.get("MODULON_PI_FORMULAS")
    return [(str(x.a), str(x.b)) for x in islice(read_formulas(table), 149)] if table else []


def _formulas(settings: Settings) -> Row:
    """The target is for euler2ai's formulas."""
    table = pi_formulas(settings)
    formulas = table or _CLASSICAL
    depth = 200 if settings.quick else 2000

    def peer() -> Deltas:
        from ramanujantools.pcf import PCF
        from sympy import Rational, Symbol

        def polynomial(text: str | None) -> "sympy.Expr":
            terms = rational.function(text, rational.LINE).numerator.terms()
            return sum(Rational(int(c.p), int(c.q)) * Symbol("n") ** int(k) for (k,), c in terms)

        theirs = [PCF(polynomial(a), polynomial(b)) for a, b in formulas]
        return lambda: [float(pcf.delta(depth)) for pcf in theirs]

    return _compare(
        f"blind delta of {len(formulas)} formulas for pi, depth {depth}, one thread",
        lambda: [result.delta for result in cmf.deltas(formulas, depth, device="cpu")],
        peer,
        60 if len(formulas) == 149 else None,
    )


def _zeta3(settings: Settings) -> Row:
    starts: list[Point] = [(1, 1), (2, 1), ("1/2", 1)]
    trajectories, depth = list(product(range(4), repeat=2))[1:], 1000
    if settings.quick:
        starts, trajectories, depth = starts[:1], trajectories[4:6], 100

    def ours() -> list[float | None]:
        keys = {"start": starts, "trajectory": trajectories, "depth": depth}
        return [row["delta"] for row in cmf.search("zeta3", device="cpu", **keys)]

    def peer() -> Deltas:
        from ramanujantools.cmf.known_cmfs import zeta3

        return partial(_peer_sweep, zeta3(), starts, trajectories, depth)

    work = f"sweep of zeta3, {len(starts) * len(trajectories)} walks, depth {depth}, one thread"
    return _compare(work, ours, peer, None if settings.quick else 50)


def _6f5(settings: Settings) -> Row:
    p, depth = (3, 100) if settings.quick else (6, 1000)
    start, trajectory = [2] * p + [4] * (p - 1), [1] * p + [2] * (p - 1)
    field = cmf.pfq(p, p - 1, z=1)

    def peer() -> Deltas:
        from ramanujantools.cmf import pFq

        return partial(_peer_sweep, pFq(p, p - 1, 1), [start], [trajectory], depth)

    return _compare(
        f"blind delta of a {p}F{p - 1} walk, depth {depth}, one thread",
        lambda: [field.delta(start, trajectory, depth, device="cpu")],
        peer,
        None if settings.quick else 35,
    )


def _peer_sweep(
    field: "ramanujantools.cmf.CMF", starts: list[Point], trajectories: Sequence[Point], depth: int
) -> list[float]:
    from sympy import Rational

    def position(values: Point) -> "dict[sympy.Symbol, sympy.Rational]":
        return dict(zip(sorted(field.matrices, key=str), map(Rational, values), strict=True))

    return [
        float(field.delta(position(trajectory), depth, position(start)))
        for start, trajectory in product(starts, trajectories)
    ]


def _walks_per_second(count: int) -> float:
    """Time exact deltas of formulas that differ from Apery's in two coefficients."""
    coefficients = {"c1": range(27, 27 + count // 10), "c0": range(5, 15)}
    apery = cmf.PCF("34*n**3 + 51*n**2 + 27*n + 5", "-n**6").delta(1000)

    def sweep() -> None:
        keys = {"family": _NEAR_APERY, "coefficients": coefficients, "depth": 1000, "top": 1}
        [best] = cmf.search(device="cpu", **keys)
        confirm(math.isclose(best["delta"], apery), "the sweep around Apery's formula")

    return count / seconds(sweep, samples=1)


def _cores(settings: Settings) -> Iterator[Row]:
    n_threads, count = cores.threads(), 20 if settings.quick else 600
    with cores.limits(threads=1):
        one = _walks_per_second(count)
    work = "search of a family, exact delta at depth 1000"
    yield Row(f"{work}, one thread", "cpu", one, "walks/s")
    if n_threads > 1:
        every = _walks_per_second(count * n_threads)
        target = 11 * one if n_threads == 16 and not settings.quick else None
        work = f"{work}, {n_threads} cores"
        yield Row(work, "cpu", every, "walks/s", "one thread", one, target=target)


def _memory(settings: Settings) -> Iterator[Row]:
    """Measure the whole command. Ten million walks would take minutes on a small machine."""
    n_a0, n_a1 = (1, 10) if settings.quick else (100 if cores.threads() >= 8 else 10, 100)
    count, peak = n_a0 * n_a1 * 1000, 0
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "search.toml")
        path.write_text(_MANY_FORMULAS.format(n_a0=n_a0, last_a1=n_a1 - 1))
        command = [sys.executable, "-m", "modulon", "search", str(path), "--device", "cpu"]
        started = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            while True:
                peak = max(peak, _kib_in_use(process.pid))
                with suppress(subprocess.TimeoutExpired):
                    printed = process.communicate(timeout=0.1)[0]
                    break
        elapsed = time.perf_counter() - started
    work = f"modulon search of {count:,} formulas with the float pass, depth 200"
    confirm(f"{count:,} walks" in printed and "8/pi**2" in printed, work)
    yield Row(work, "cpu", count / elapsed, "walks/s")
    target = 500 if count == 10_000_000 else None
    work = "the same: peak memory of all its processes"
    yield Row(work, "cpu", peak / 1024, "MiB", target=target)


def _kib_in_use(pid: int) -> int:
    """Return the memory of a process and its children, with each shared page counted once."""
    total = 0
    with suppress(OSError, IndexError):
        total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        total += sum(_kib_in_use(int(child)) for child in children)
    return total
