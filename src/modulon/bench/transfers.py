"""Benchmarks of work whose data starts and ends on the host, beside the link and the CPU."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from modulon import hashes, last_kernel, merkle, ntt, to_device, to_host
from modulon.bench.aes import size_name
from modulon.bench.hashes import random_elements
from modulon.bench.measure import Row, Settings, confirm, seconds
from modulon.device import auto, registry
from modulon.device.array_types import HostArray, ResultArray
from modulon.device.base import Device
from modulon.device.gpu import Gpu

_LINK = "a pinned copy"


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    if not isinstance(device, Gpu):
        return
    small = settings.small(device)
    trace = random_elements(1 << (8 if small else 20), 64)
    is_autos = registry.fastest("auto", worth_a_gpu=True) is device
    automatic = _auto_rows(device, trace) if is_autos else ()
    for row in (*_copy_rows(device, trace), *_job_rows(device, trace), *automatic):
        yield replace(row, target=None) if small else row


def _copy_rows(gpu: Gpu, trace: HostArray) -> Iterator[Row]:
    def speed(work: Callable[[], object]) -> float:
        return trace.nbytes / seconds(work, gpu) / 1e9

    pinned, buffer = gpu.pinned(trace.nbytes), gpu.empty(trace.nbytes, np.uint8)
    up, down = speed(partial(gpu.copy, buffer, pinned)), speed(partial(gpu.copy, pinned, buffer))
    size = size_name(trace.nbytes)
    for work, data, target in (
        (f"to_device, {size}", trace, 0.7 * up),
        (f"to_device, {size}, column-major", np.asfortranarray(trace), None),
    ):
        there = to_device(data, gpu)
        confirm(np.array_equal(to_host(there), trace), work)
        found = speed(partial(to_device, data, gpu))
        yield Row(work, str(gpu), found, "GB/s", _LINK, up, target=target)
    found = speed(partial(to_host, there))
    yield Row(f"to_host, {size}", str(gpu), found, "GB/s", _LINK, down, target=0.45 * down)


def _job_rows(gpu: Gpu, trace: HostArray) -> Iterator[Row]:
    def commit(device: Device | str) -> HostArray:
        return np.asarray(merkle.commit(trace, "poseidon2", 2, device=device).root)

    def transform(device: Device | str) -> HostArray:
        return np.asarray(ntt.forward(trace, device=device))

    shape = f"2^{len(trace).bit_length() - 1} x {trace.shape[1]}"
    for work, job, target in (
        (f"poseidon2 commit, {shape}, blowup 2, from NumPy", commit, 45),
        (f"NTT {shape}, NumPy to NumPy", transform, 60),
    ):
        confirm(np.array_equal(job(gpu), job("cpu")), work)
        time, on_cpu = seconds(partial(job, gpu), gpu), seconds(partial(job, "cpu"), samples=2)
        yield Row(work, str(gpu), time * 1e3, "ms", "the cores", on_cpu * 1e3, target=target)


def _auto_rows(gpu: Gpu, trace: HostArray) -> Iterator[Row]:
    """Time the device that ``"auto"`` picks beside the other, on both sides of a tie."""
    words, hasher = trace.reshape(-1), hashes.get("poseidon2")
    jobs: dict[str, Callable[[int, Device | str], ResultArray]] = {
        "merge": lambda size, on: hasher.merge(words[:size].reshape(-1, 8), device=on),
        "tree": lambda size, on: merkle.build(words[:size].reshape(-1, 4), hasher, device=on).nodes,
        "commit": lambda size, on: merkle.commit(trace[: size // 64], hasher, 2, device=on).nodes,
        "NTT": lambda size, on: ntt.forward(words[:size], device=on),
    }
    for name, job in jobs.items():
        first, settled = {}, {}
        for log_size in range(8, min(words.size.bit_length(), 25), 2):
            run, took_gpu = partial(job, 1 << log_size), []
            confirm(np.array_equal(run(gpu), run("cpu")), name)
            for _ in range(2 * auto.TRIALS + 1):
                run("auto")
                took_gpu.append(f" on {gpu}" in str(last_kernel()))
            times = _medians_in_turn([partial(run, on) for on in ("cpu", gpu)])
            first[log_size], settled[log_size] = (times[took_gpu[i]] / min(times) for i in (0, -1))
        for call, shares in ("first", first), ("seventh", settled):
            worst = max(shares, key=shares.__getitem__)
            work = f"auto's pick over the faster, {name}, {call} call, worst at 2^{worst} elements"
            yield Row(work, str(gpu), shares[worst], "of the time", target=1.2)


def _medians_in_turn(calls: list[Callable[[], object]]) -> list[float]:
    """Time calls in turns, so that a busy host slows them alike."""
    turns = [[seconds(call, samples=1) for call in calls] for _ in range(9)]
    return [*map(statistics.median, zip(*turns, strict=True))]
