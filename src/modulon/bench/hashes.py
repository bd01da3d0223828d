"""Benchmarks of the hashers. The peers need other toolchains, so their figures are quoted."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from modulon import hashes
from modulon.bench.measure import Row, Settings, baseline_scale, confirm, seconds
from modulon.device import cores, cpu
from modulon.device.array_types import ResultArray
from modulon.device.arrays import to_device, to_host
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.field.goldilocks import P
from modulon.hashes.sponges import SPONGES

_GRID_SIDES = (128, 256, 512, 1024)
# Millions of merges a second on an H100 or H200: the peer, its rate, and our target.
_GPU_PEERS = {
    "rpo": ("a kernel on sppark's field", 143, 220),
    "rp64-2021": ("vectorized-rescue-prime", 43, 170),
}
# Microseconds a merge on one AVX2 thread of an EPYC Zen 3, and how many times as fast we must be.
_CPU_PEERS = {
    "rpo": ("Miden", 5.05, 1.25),
    "rpx": ("Miden", 2.68, None),
    "poseidon2": ("Plonky3, packed", 0.79, 1),
    "rp64": ("Winterfell", 7.9, None),
    "rp64-2021": ("vectorized-rescue-prime on PoCL", 12.5, 2.3),
}


def random_elements(*shape: int) -> NDArray[np.uint64]:
    return np.random.default_rng(1).integers(0, P, shape, np.uint64)


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    small = settings.small(device)
    yield from _gpu_rows(device, small) if isinstance(device, Gpu) else _cpu_rows(device, small)
    yield from _grid_rows(device, (8, 16) if small else _GRID_SIDES)


def _merge_seconds(
    name: str, pairs: ResultArray, device: Device, samples: int = 5, method: str = "merge"
) -> float:
    function = getattr(hashes.get(name), method)
    picked = np.linspace(0, len(pairs) - 1, 5, dtype=int).tolist()
    known = function(np.array([to_host(pairs[i]) for i in picked]), device="python")
    merge = partial(function, pairs, device=device)
    digests = merge()
    confirm(np.array_equal([to_host(digests[i]) for i in picked], known), f"{name} {method}")
    return seconds(merge, device, samples=samples, calls=5 if isinstance(device, Gpu) else 1)


def _gpu_rows(gpu: Gpu, small: bool) -> Iterator[Row]:
    log_count = 10 if small else 22
    host = random_elements(1 << log_count, 8)
    pairs = to_device(host, gpu)
    for name in (name for name, sponge in SPONGES.items() if not sponge.superseded):
        rate = len(host) / _merge_seconds(name, pairs, gpu) / 1e6
        peer, peer_rate, target = _GPU_PEERS.get("" if small else name, (None, None, None))
        work = f"{name} merge, batch 2^{log_count}"
        yield Row(work, str(gpu), rate, "M/s", peer, peer_rate, bool(peer), target)
    rate = len(host) / _merge_seconds("rpo", host, gpu) / 1e6
    yield Row("rpo merge, host to host, pageable", str(gpu), rate, "M/s")


def _grid_rows(device: Device, sides: tuple[int, ...]) -> Iterator[Row]:
    """Time a square grid of messages of 8 elements: vectorized-rescue-prime's benchmark."""
    messages = to_device(random_elements(max(sides) ** 2, 8), device)
    samples = 5 if isinstance(device, Gpu) else 1
    for name, method in product(("rp64-2021", "rpo"), ("hash_elements", "merge")):
        for side in sides:
            time = _merge_seconds(name, messages[: side**2], device, samples, method)
            yield Row(f"{name} {method}, grid {side}^2", str(device), side**2 / time / 1e6, "M/s")


def _cpu_rows(device: Device, small: bool) -> Iterator[Row]:
    scale = baseline_scale()
    pairs = random_elements(256 if small else 4096, 8)
    for isa in cpu.isa_caps():
        if isa == "aesni":
            continue
        for name, (peer, baseline, times) in _CPU_PEERS.items():
            with cores.limits(isa=isa, threads=1):
                micros = _merge_seconds(name, pairs, device, samples=15) / len(pairs) * 1e6
            target = baseline * scale / times if times and isa == "avx2" and not small else None
            work = f"{name} merge, one {isa} thread"
            yield Row(work, str(device), micros, "µs", peer, baseline * scale, True, target)

    threads = cores.threads()
    pairs = random_elements(threads * (256 if small else 8192), 8)
    with cores.limits(threads=1):
        alone = _merge_seconds("rpo", pairs, device, samples=2)
    together = _merge_seconds("rpo", pairs, device)
    work = f"rpo merge, {threads} threads"
    yield Row(work, str(device), len(pairs) / together / 1e6, "M/s")
    target = 12 if threads == 16 and not small else None
    yield Row(f"{work} against one", str(device), alone / together, "x", target=target)
