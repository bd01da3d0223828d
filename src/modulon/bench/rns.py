"""Residue arithmetic beside RNS-ROCm, NumPy and python-flint."""

import operator
import random
import tracemalloc
from collections.abc import Callable, Iterator

import numpy as np
from flint import fmpz_mat, nmod_mat

from modulon import rns
from modulon.bench.measure import Row, Settings, best, confirm, seconds
from modulon.bench.memory import peak_device_bytes
from modulon.bigint import limbs
from modulon.device import arrays, cores
from modulon.device.array_types import DeviceArray, HostArray, ResultArray
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.rns import Basis, crt, moduli, operands, recurrences
from modulon.rns.recurrences.backends import bounds
from modulon.rns.recurrences.backends.residues import basis_for, walked_columns

# A row's name calls a walk of 1,000 of these steps W1000.
_APERY = [[[0], [0, 0, 0, 0, 0, 0, -1]], [[1], [5, 27, 51, 34]]]
# RNS-ROCm's kernels built as CUDA, and a Garner kernel, as measured on an H200.
_ROCM_WALK = 9.7  # billions of steps a second, counting each walk once for each prime
_ROCM_SHARE_OF_COPY = {4: 39, 6: 29, 8: 24, 10: 19, 16: 11, 20: 9}  # percent, by a matrix's side
_GARNER_PAIR = 1.31  # microseconds


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    small = settings.small(device)
    if isinstance(device, Gpu):
        yield _last_column(device, small)
        yield _whole_matrix(device, small)
        yield _reconstruction(device, small)
        for m in (4,) if small else _ROCM_SHARE_OF_COPY:
            yield _gpu_gemm(device, m, small)
    else:
        for m in (4,) if small else range(4, 11):
            yield _cpu_gemm(m, small)
    yield from _big_integers(device, small)
    if device.kind != "opencl":
        yield _memory(device, small)


def _apery_column(start: int, depth: int) -> list[int]:
    top, bottom = 0, 1
    for n in reversed(range(start, start + depth)):
        top, bottom = -(n**6) * bottom, top + (34 * n**3 + 51 * n**2 + 27 * n + 5) * bottom
    return [top, bottom]


def _walk_row(work: str, gpu: Gpu, lane_steps: int, time: float, target: float | None) -> Row:
    rate = lane_steps / time / 1e9
    return Row(work, str(gpu), rate, "G lane-steps/s", "RNS-ROCm", _ROCM_WALK, True, target)


def _last_column(gpu: Gpu, small: bool) -> Row:
    count, depth = (16, 100) if small else (4096, 1000)
    rows, columns = [[[1, 0], [0, 1]]] * count, [[[0], [1]]] * count
    walks = recurrences.Walks.of(gpu, [_APERY] * count, range(1, count + 1), rows, columns)
    basis = basis_for(int(bounds.bound_bits(walks, depth).max()))
    steps = bounds.step_bounds(walks)

    def walk() -> DeviceArray:
        return walked_columns(walks, depth, steps, basis)

    work = f"RNS walk of {count:,} W{depth}, last column"
    found = crt.decode(gpu, basis, walk(), True, operands.new_fault(gpu)).reshape(count, 2)
    confirm(all(found[b].tolist() == _apery_column(1 + b, depth) for b in (0, 7, count - 1)), work)
    lane_steps = count * len(basis) * depth
    return _walk_row(work, gpu, lane_steps, seconds(walk, gpu), None if small else 600)


def _whole_matrix(gpu: Gpu, small: bool) -> Row:
    from sympy.abc import n

    count, depth, n_primes = (16, 100, 80) if small else (4096, 1000, 1392)
    program = rns.compile_matrix([[0, -(n**6)], [1, 34 * n**3 + 51 * n**2 + 27 * n + 5]], [n])
    basis = Basis.standard(n_primes)
    primes = np.array(basis.primes, np.uint32)
    shifts = arrays.to_device(np.arange(1, count + 1, dtype=np.int32)[:, None], gpu)

    def walk() -> ResultArray:
        return rns.run_walk(program, shifts, [1], primes, depth, depth // 2, depth)["residues"]

    work = f"run_walk of {count:,} W{depth}, whole matrix"
    found = basis.decode(arrays.to_host(walk())[:, -1])
    confirm(found[1::2].tolist() == _apery_column(count, depth), work)
    target = None if small else 25 * _ROCM_WALK
    return _walk_row(work, gpu, count * n_primes * depth, seconds(walk, gpu), target)


def _random_residues(basis: Basis, *shape: int, seed: int = 0) -> HostArray:
    rng = np.random.default_rng(seed)
    return np.stack([rng.integers(0, p, shape, np.uint32) for p in basis.primes])


def _reconstruction(gpu: Gpu, small: bool) -> Row:
    pairs, basis = (16, Basis.standard(80)) if small else (32768, Basis.standard(1392))
    host = _random_residues(basis, pairs, 2)
    residues = arrays.to_device(host, gpu)
    work = f"CRT of a pair, K = {len(basis):,}, batch {pairs:,}"
    found = limbs.to_ints(limbs.Limbs(arrays.to_host(basis.decode_limbs(residues)[-1])))
    confirm([[x % p for x in found] for p in basis.primes] == host[:, -1].tolist(), work)
    time = seconds(lambda: basis.decode_limbs(residues), gpu) / pairs * 1e6
    if small:
        return Row(work, str(gpu), time, "µs")
    return Row(work, str(gpu), time, "µs", "Garner", _GARNER_PAIR, quoted=True, target=0.35)


def _repeated_on(gpu: Gpu, residues: HostArray, times: int) -> ResultArray:
    """Repeat a batch on the GPU, so that the host need not make a long one."""
    n_primes, count, *shape = residues.shape
    short, long = gpu.upload(residues), gpu.empty((n_primes, times, count, *shape), np.uint32)
    for k, turn in np.ndindex(n_primes, times):
        gpu.copy(long[k][turn], short[k])
    return arrays.to_device(long.reshape(n_primes, times * count, *shape), gpu)


def _gpu_gemm(gpu: Gpu, m: int, small: bool) -> Row:
    basis = Basis.standard(32)
    count, times = (8, 1) if small else (2**18 // m**2, 64)  # 2 GiB in each array.
    hosts = [_random_residues(basis, count, m, m, seed=seed) for seed in (1, 2)]
    a, b = (_repeated_on(gpu, host, times) for host in hosts)
    product = basis.matmul(a, b)
    work = f"GEMM, m = {m}, share of the copy bandwidth"
    expected = _numpy_by_halves(hosts[0][-1], hosts[1][-1], basis.primes[-1])
    confirm(np.array_equal(arrays.to_host(product[-1][-count:]), expected), work)
    time = seconds(lambda: basis.matmul(a, b, out=product), gpu)
    with arrays.Call(a, gpu) as call:
        copy_time = seconds(lambda: gpu.copy(call.array(product), call.array(a)), gpu)
    share, target = 100 * (3 / time) / (2 / copy_time), 75 if m == 20 else 90
    peer = "RNS-ROCm", _ROCM_SHARE_OF_COPY[m]
    return Row(work, str(gpu), share, "%", *peer, True, None if small else target)


def _remainder(x: HostArray, p: int) -> HostArray:
    """NumPy divides by a constant with SIMD products, which its % does not."""
    x -= x // p * p
    return x


def _numpy_by_halves(a: HostArray, b: HostArray, p: int) -> HostArray:
    """Multiply in doubles, through BLAS. A sum of 20 products of 31 and 16 bits is exact."""
    left = a.astype(np.float64)
    high, low = (
        (left @ half.astype(np.float64)).astype(np.int64) for half in (b >> 16, b & 0xFFFF)
    )
    return _remainder((_remainder(high, p) << 16) + low, p)


def _numpy_by_fours(a: HostArray, b: HostArray, p: int) -> HostArray:
    """Multiply in integers. A sum of four products fits 64 bits."""
    left, right = a.astype(np.uint64), b.astype(np.uint64)
    total = left[..., :4] @ right[..., :4, :]
    for k in range(4, a.shape[-1], 4):
        total = _remainder(total, p) + left[..., k : k + 4] @ right[..., k : k + 4, :]
    return _remainder(total, p)


def _cpu_gemm(m: int, small: bool) -> Row:
    """The arrays fit the cache. python-flint's matrices are made before it is timed."""
    basis, count = Basis.standard(4), 16 if small else 16 * (2048 // m**2)
    a, b = (_random_residues(basis, count, m, m, seed=seed) for seed in (1, 2))
    by_prime = list(zip(a, b, basis.primes, strict=True))
    lefts, rights = (
        [nmod_mat(x, p) for row, p in zip(side.tolist(), basis.primes, strict=True) for x in row]
        for side in (a, b)
    )
    ways: dict[str, Callable[[], list[HostArray]]] = {
        "NumPy, doubles": lambda: [_numpy_by_halves(*row) for row in by_prime],
        "NumPy, integers": lambda: [_numpy_by_fours(*row) for row in by_prime],
        "python-flint": lambda: list(map(operator.mul, lefts, rights)),
    }
    work = f"GEMM, m = {m}, one thread"
    with cores.limits(threads=1):
        product = basis.matmul(a, b)
        last = list(map(int, (lefts[-1] * rights[-1]).entries()))
        confirm(last == product[-1, -1].ravel().tolist(), work)
        confirm(all(np.array_equal(way(), product) for way in list(ways.values())[:2]), work)
        times, peer_times = [], []
        for _ in range(1 if small else 12):  # In turns, so that a busy neighbour slows all alike.
            times.append(seconds(lambda: basis.matmul(a, b, out=product), samples=5))
            peer_times += [(seconds(way, samples=2), name) for name, way in ways.items()]
    peer_time, peer = min(peer_times)
    ours, theirs = (t / len(lefts) * 1e9 for t in (best(times), peer_time))
    return Row(work, "cpu", ours, "ns", peer, theirs, target=None if small else theirs / 10)


def _big_integers(device: Device, small: bool) -> Iterator[Row]:
    count, bits, rng = 10 if small else 10_000, 500, random.Random(1)
    entries = [rng.getrandbits(bits + 1) - 2**bits for _ in range(2 * count * 64)]
    a, b = np.array(entries, object).reshape(2, count, 8, 8).tolist()

    def by_flint() -> list[list[int]]:
        products = (fmpz_mat(x) * fmpz_mat(y) for x, y in zip(a, b, strict=True))
        return [list(map(int, product.entries())) for product in products]

    work = f"rns.matmul, {count:,} 8 x 8 of {bits} bits, Python integers in and out"
    product = rns.matmul(a, b, device=device)
    confirm(product.reshape(count, 64).tolist() == by_flint(), work)
    time = 1e3 * seconds(lambda: rns.matmul(a, b, device=device), device, samples=3)
    peer = 1e3 * seconds(by_flint, samples=2)
    yield Row(work, str(device), time, "ms", "python-flint", peer, target=None if small else peer)

    # What is left without the conversions, for both.
    basis = moduli.standard(moduli.rounded_prime_count(2 * bits + 3))
    packed = limbs.from_ints(entries).words.reshape(2, 64 * count, -1)
    residues = arrays.empty(device, (2, len(basis), 64 * count), np.uint32)
    public = Basis(basis.values)

    def on_limbs() -> HostArray:
        for side in range(2):
            everything = slice(0, 64 * count)
            crt.encode(device, basis, limbs.Limbs(packed[side]), residues[side], everything)
        stacks = (residues[side].reshape(len(basis), count, 8, 8) for side in range(2))
        return arrays.to_host(public.decode_limbs(public.matmul(*stacks)))

    work = "the same, limbs in and out"
    confirm(limbs.to_ints(limbs.Limbs(on_limbs()[-1, -1])) == product[-1, -1].tolist(), work)
    lefts, rights = ([fmpz_mat(x) for x in side] for side in (a, b))
    peer = 1e3 * seconds(lambda: list(map(operator.mul, lefts, rights)), samples=2)
    time = 1e3 * seconds(on_limbs, device, samples=3)
    yield Row(work, str(device), time, "ms", "python-flint, fmpz_mat in and out", peer)


def _working_bytes(device: Device, work: Callable[[], list[ResultArray]]) -> int:
    """Measure a call's peak memory, less its results, on the GPU or else on the host."""
    results = []
    if isinstance(device, Gpu):
        peak = peak_device_bytes(device, lambda: results.extend(work())) or 0
        return peak - sum(int(result.nbytes) for result in results)
    tracemalloc.start()
    try:
        results.extend(work())
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return peak - kept


def _memory(device: Device, small: bool) -> Row:
    from sympy.abc import n

    basis, count = Basis.standard(16), 1 << (6 if small else 22)
    program = rns.compile_matrix([[0, -(n**2)], [1, 1 / n]], [n])
    shifts = arrays.to_device(np.arange(1, count + 1, dtype=np.int32)[:, None], device)
    a = rns.evaluate(program, shifts, basis).residues
    scores = basis.log_magnitude(a).reshape(-1)

    def walk() -> list[ResultArray]:
        walks = rns.walk(program, shifts, [1], 4, basis=basis)
        return [walks.residues, walks.alive, walks.log_norms, walks.ratios]

    calls: list[Callable[[], list[ResultArray]]] = [
        walk,
        lambda: [basis.multiply(a, a)],
        lambda: [basis.matmul(a, a)],
        lambda: [basis.encode(shifts)],
        lambda: [basis.decode_limbs(a)],
        lambda: [basis.mixed_radix(a)],
        lambda: [basis.ratio(a, a)],
        lambda: [rns.top_k(scores, 1000)],
    ]
    most = max(_working_bytes(device, call) for call in calls) / 2**20
    work = f"memory beyond inputs and outputs, most of {len(calls)} calls on {a.nbytes >> 20} MiB"
    return Row(work, str(device), most, "MiB", target=None if small else 512)
