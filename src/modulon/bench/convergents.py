"""Times reduced p and q of large batches of walks on a GPU, after checking them against FLINT."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from flint import fmpq, fmpz_mat, fmpz_poly
from numpy.typing import NDArray

from modulon import cmf
from modulon.bench.measure import Row, Settings, confirm, seconds
from modulon.cmf.walks import matrices, product_tree
from modulon.cmf.walks.batches import map_items
from modulon.device import cores
from modulon.device.array_types import DeviceArray
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.rns import recurrences

_LAST_START = 4096
_N_CHECKED = 10_000
_WALKS_PER_MULTIPROCESSOR = 768

Steps = NDArray[np.int32]


def _near_apery(rng: np.random.Generator, count: int) -> Steps:
    """Give [[0, -n^6], [1, 34 n^3 + 51 n^2 + 27 n + 5]], adding up to 999 to the 27 and the 5."""
    steps = np.zeros((count, 2, 2, 7), np.int32)
    steps[:, 0, 1, 6], steps[:, 1, 0, 0], steps[:, 1, 1, :4] = -1, 1, (5, 27, 51, 34)
    steps[:, 1, 1, :2] += rng.integers(0, 1000, (count, 2), np.int32)
    return steps


def _dense(rng: np.random.Generator, count: int) -> Steps:
    """Give 4 x 4 matrices of cubics with coefficients from -9 to 9."""
    return rng.integers(-9, 10, (count, 4, 4, 4), np.int32)


class _Workload(NamedTuple):
    name: str
    """This is W for steps near Apery's or D for dense ones, and then the depth."""
    steps: Callable[[np.random.Generator, int], Steps]
    depth: int
    gmp: int
    """GMP in C does this many walks a second, on the 16 cores of a Xeon model 207."""
    target: int


_WORKLOADS = (
    _Workload("W1000", _near_apery, 1000, 13_300, 700_000),
    _Workload("W2000", _near_apery, 2000, 4_900, 200_000),
    _Workload("D500", _dense, 500, 8_400, 800_000),
)


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    if isinstance(device, Gpu):
        small = settings.small(device)
        for workload in _WORKLOADS:
            yield from _in_gpu_memory(device, workload, small)
        yield _host_to_host(device, small)


def _in_gpu_memory(gpu: Gpu, workload: _Workload, small: bool) -> Iterator[Row]:
    """Time walks whose inputs and results stay on the GPU. p and q end the last column."""
    count = 8 if small else _WALKS_PER_MULTIPROCESSOR * gpu.multiprocessors
    depth, rng = workload.depth // 25 if small else workload.depth, np.random.default_rng(1)
    steps, starts = workload.steps(rng, count), rng.integers(1, _LAST_START + 1, count)
    identity = np.tile(np.eye(steps.shape[1], dtype=np.int32), (count, 1, 1))
    walks = recurrences.Walks.of(gpu, steps, starts, identity[:, [0, -1]], identity[:, :, -1:])

    checked = rng.choice(count, min(count, _N_CHECKED), replace=False)
    known = dict(map_items(lambda k: (int(k), _by_flint(steps[k], int(starts[k]), depth)), checked))

    def rate(work: str, method: recurrences.Method | None, tensor_gcd: bool | None) -> float:
        def reduce() -> list[tuple[NDArray[np.intp], DeviceArray]]:
            groups = recurrences.products(walks, depth, method)
            return [
                (members, recurrences.lowest_terms(found, tensor_gcd)) for members, found in groups
            ]

        sample = {
            int(members[k]): recurrences.to_ints(fractions[k]).tolist()
            for members, fractions in reduce()
            for k in np.flatnonzero(np.isin(members, checked)).tolist()
        }
        confirm(sample == known, work)
        return count / seconds(reduce, gpu, samples=3)

    work = f"reduced p, q of {count:,} {workload.name[0]}{depth}, {len(checked):,} checked"
    if small:
        yield Row(work, str(gpu), rate(work, None, None), "walks/s")
        return
    peer = "GMP, 16 cores", workload.gmp
    yield Row(work, str(gpu), rate(work, None, None), "walks/s", *peer, True, workload.target)
    if workload is _WORKLOADS[0] and recurrences.methods(gpu) != ["residues"]:
        work = "the same in residues, with the portable gcd"
        yield Row(work, str(gpu), rate(work, "residues", False), "walks/s", *peer, True)


def _by_flint(step: Steps, start: int, depth: int) -> list[int]:
    """Give p and q at a depth that is a multiple of 4, by none of our own kernels."""
    matrix = [[fmpz_poly(entry) for entry in row] for row in step.tolist()]
    for shift in (fmpz_poly([1, 1]), fmpz_poly([2, 1])):
        matrix = matrices.multiply(matrix, [[entry(shift) for entry in row] for row in matrix])
    points = range(start, start + depth, 4)
    factors = [fmpz_mat([[entry(n) for entry in row] for row in matrix]) for n in points]
    product = product_tree.multiply(factors)
    last = len(matrix) - 1
    value = fmpq(product[0, last], product[last, last])
    return [int(value.p), int(value.q)]


def _host_to_host(gpu: Gpu, small: bool) -> Row:
    count, depth = (8, 40) if small else (4096, 1000)
    formulas = [cmf.PCF(f"34*n**3 + 51*n**2 + 27*n + {5 + k}", "-n**6") for k in range(count)]

    def on(device: str) -> list[cmf.Convergent]:
        return cmf.convergents(formulas, depth, device=device)

    work = f"cmf.convergents of {count:,} formulas, depth {depth}, Fractions out"
    confirm(on(str(gpu)) == on("cpu"), work)
    on_gpu = count / seconds(lambda: on(str(gpu)), gpu, samples=1)
    on_cpu = count / seconds(lambda: on("cpu"), samples=1)
    return Row(work, str(gpu), on_gpu, "walks/s", f"our CPU, {cores.threads()} threads", on_cpu)
