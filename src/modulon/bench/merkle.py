"""Benchmarks of trees, trace commitments and file hashing."""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from modulon import hashes, merkle, ntt
from modulon.bench.hashes import random_elements
from modulon.bench.measure import Row, Settings, confirm, seconds
from modulon.bench.memory import command_cost, peak_device_bytes
from modulon.device.array_types import ResultArray
from modulon.device.arrays import to_device, to_host
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.merkle.tree import Tree

_MIB = 2**20
_BLOWUP = 8
_WIDTH = 64
# Milliseconds for a tree of 2^k leaves: our target, and vectorized-rescue-prime's report.
_TREES = {
    ("rpo", 20): (5.6, None),
    ("rpo", 23): (40, None),
    ("rp64-2021", 20): (7, 130),
    ("rp64-2021", 23): (52, 864),
}
# A Poseidon2 permutation has 118 S-boxes, each two squares and two products. These are the best
# rates known for them on an H100 or H200.
_POSEIDON2_SBOX_SECONDS = 236 / 1.39e12 + 236 / 1.17e12
# Its linear layers have 929 additions, and its constants 118. Each takes two 32-bit instructions at
# the least, of the 33.4 T that Hopper can issue in a second.
_POSEIDON2_SUM_SECONDS = 2 * (929 + 118) / 33.4e12


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    small = settings.small(device)
    full_gpu_run = isinstance(device, Gpu) and not small
    log_counts = (20, 21, 22, 23) if full_gpu_run else (6, 7) if small else (20,)
    leaves = to_device(random_elements(1 << max(log_counts), 4), device)
    for name, log_count in product(("rpo", "rp64-2021", "poseidon2"), log_counts):
        target, peer = _TREES.get((name, log_count), (None, None)) if full_gpu_run else (None, None)
        time = _tree_seconds(name, leaves[: 1 << log_count], device) * 1e3
        report = "vectorized-rescue-prime on a V100" if peer else None
        work = f"{name} tree, 2^{log_count} leaves"
        yield Row(work, str(device), time, "ms", report, peer, bool(peer), target)
    del leaves
    yield from _commit_rows(device, 20 if full_gpu_run else 6 if small else 14, full_gpu_run)
    if device.kind == "cpu":
        yield from _file_rows(device, 4 if small else 320)


def _confirm_paths(tree: Tree) -> None:
    """Confirm that two paths lead to the root by the reference's arithmetic."""
    ends = [0, len(tree) - 1]
    proof = tree.prove(ends)
    merkle.verify(tree.root, proof, ends, hasher=tree.hasher, depth=tree.depth, device="python")


def _tree_seconds(name: str, leaves: ResultArray, device: Device) -> float:
    build = partial(merkle.build, leaves, name, device=device)
    _confirm_paths(build())
    repeats = 5 if isinstance(device, Gpu) else 1
    return seconds(build, device, samples=repeats, calls=repeats)


def _commit_rows(device: Device, log_rows: int, full_gpu_run: bool) -> Iterator[Row]:
    trace = to_device(random_elements(1 << log_rows, _WIDTH), device)
    count = len(trace) * _BLOWUP
    permutations = count * (_WIDTH // 8 + 1) - 1
    extended = ntt.extend(trace, _BLOWUP, device=device)
    for name in ("rpo", "poseidon2"):
        hasher = hashes.get(name)
        commit = partial(merkle.commit, trace, name, _BLOWUP, device=device)
        tree, digests = commit(), hasher.hash_elements(extended, device=device)
        confirm(np.array_equal(to_host(tree.leaves), to_host(digests)), f"the {name} commitment")
        _confirm_paths(tree)
        time = seconds(commit, device, samples=3) * 1e3
        pairs = extended.reshape(-1, 8)[: min(count, 1 << 22)]
        merging = seconds(partial(hasher.merge, pairs, device=device, check=False), device, calls=3)
        alone = merging / len(pairs) * permutations * 1e3
        work = f"{name} commit, 2^{log_rows} x {_WIDTH}, blowup {_BLOWUP}"
        target = 1.15 * alone if full_gpu_run and name == "rpo" else None
        yield Row(work, str(device), time, "ms", "its permutations alone", alone, target=target)
        if full_gpu_run and name == "poseidon2":
            assert isinstance(device, Gpu)
            partial_floor = _poseidon2_floor(device, trace.nbytes, permutations) * 1e3
            floor = partial_floor + permutations * _POSEIDON2_SUM_SECONDS * 1e3
            yield Row(work, str(device), time, "ms", "its products and copies alone", partial_floor)
            yield Row(work, str(device), time, "ms", "the floor", floor, target=floor / 0.75)
    allowed = (1.5 * extended.nbytes + 2 * count * 32) / _MIB
    del extended, pairs, tree, digests
    if full_gpu_run and (peak := peak_device_bytes(device, commit)) is not None:
        work = "commit, peak device memory with the trace"
        yield Row(work, str(device), (peak + trace.nbytes) / _MIB, "MiB", target=allowed)


def _poseidon2_floor(gpu: Gpu, trace_bytes: int, permutations: int) -> float:
    """Return the time of the S-boxes alone, and of two passes through memory for each transform."""
    source, target = gpu.empty(trace_bytes, np.uint8), gpu.empty(trace_bytes, np.uint8)
    one_pass = seconds(lambda: gpu.copy(target, source), gpu, calls=10)
    return permutations * _POSEIDON2_SBOX_SECONDS + 2 * (_BLOWUP + 1) * one_pass


def _file_rows(device: Device, mebibytes: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data"
        path.write_bytes(np.random.default_rng(1).bytes(_MIB) * mebibytes)
        for name in ("rpo", "poseidon2"):
            output, time, peak = command_cost("hash", "--device", "cpu", "--hasher", name, path)
            root = hashes.to_hex(merkle.hash_file(path, name))
            confirm(output.startswith(root), "modulon hash")
            work = f"modulon hash, {name}, {mebibytes} MiB"
            yield Row(work, str(device), mebibytes * _MIB / time / 1e6, "MB/s")
            yield Row(f"{work}, peak memory", str(device), peak / _MIB, "MiB", target=256)
