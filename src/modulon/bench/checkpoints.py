"""Benchmarks of encrypted checkpoints beside plain safetensors files, all in the page cache.

They need PyTorch and safetensors. The checkpoint has the shapes of a transformer's weights.
"""

import operator
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter

import numpy as np

from modulon import aes, checkpoints
from modulon.bench.measure import Row, Settings, best, confirm, seconds
from modulon.bench.memory import python_cost
from modulon.device import cores, host_copies
from modulon.device.base import Device
from modulon.device.cupy_gpu import CupyGpu
from modulon.device.tensors import Tensor

_LOAD = "safetensors.load_file"
_SAVE = "safetensors.save_file"
# It prints the seconds of a process's first load, and the bytes that this adds to its peak memory.
_FIRST_LOAD = """
import resource, sys, time, torch
device, path, *key = sys.argv[1:]
torch.zeros(1, device=device)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
start = time.perf_counter()
if key:
    from modulon import checkpoints
    checkpoints.load_file(path, *key, framework="pt", device=device)
else:
    from safetensors.torch import load_file
    load_file(path, device)
torch.cuda.synchronize()
seconds = time.perf_counter() - start
print(seconds, 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak))
"""


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    if not (find_spec("torch") and find_spec("safetensors")):
        return
    on_cuda = isinstance(device, CupyGpu) and import_module("torch").cuda.is_available()
    if on_cuda or device.kind == "cpu":
        with tempfile.TemporaryDirectory() as folder:
            files = _Files(Path(folder), device, settings.quick)
            for row in _gpu_rows(files) if on_cuda else _host_rows(files):
                yield replace(row, target=None) if settings.quick else row


class _Files:
    """One checkpoint on a device, in a plain file and in an encrypted one."""

    def __init__(self, folder: Path, device: Device, small: bool) -> None:
        self.device, self.peer = device, import_module("safetensors.torch")
        self.where = "cpu" if device.kind == "cpu" else f"cuda:{device.index}"
        self.plain, self.encrypted, self.key = (folder / n for n in ("plain", "encrypted", "key"))
        self.tensors = _weights(*((48, 2) if small else (3072, 17)), self.where)
        self.size = sum(tensor.nbytes for tensor in self.tensors.values())
        self.name = f"a checkpoint of {self.size / 1e9:.2g} GB"
        aes.Keyset.generate().save(self.key)

    def save(self) -> None:
        checkpoints.save_file(self.tensors, self.encrypted, self.key)

    def save_plain(self) -> None:
        self.peer.save_file(self.tensors, self.plain)

    def load(self) -> dict[str, Tensor]:
        return checkpoints.load_file(self.encrypted, self.key, framework="pt", device=self.where)

    def load_plain(self, backend: str) -> dict[str, Tensor]:
        """Load by one of safetensors' two ways. Tensors that only map the file are then read."""
        tensors: dict[str, Tensor] = self.peer.load_file(self.plain, self.where, backend=backend)
        if backend == "mmap" and self.where == "cpu":
            return {name: tensor.clone() for name, tensor in tensors.items()}
        return tensors

    def confirm_load(self) -> None:
        loaded = self.load()
        same = (loaded[name].equal(tensor) for name, tensor in self.tensors.items())
        confirm(loaded.keys() == self.tensors.keys() and all(same), "checkpoints.load_file")

    def speed(self, *ways: Callable[[], object], samples: int = 3) -> float:
        """Measure the GB/s of the quickest of some ways to do one thing."""
        return self.size / best([seconds(way, self.device, samples=samples) for way in ways]) / 1e9

    def peer_speed(self) -> float:
        return self.speed(*(partial(self.load_plain, way) for way in ("mmap", "pread")), samples=2)


def _weights(width: int, n_layers: int, where: str) -> dict[str, Tensor]:
    torch, inner = import_module("torch"), width * 8 // 3
    layer = [(width,)] * 2 + [(width, width)] * 4 + [(inner, width)] * 3
    stream, tensors = aes.Keystream(bytes(16)), {}
    for number, shape in enumerate([(32000, width), *layer * n_layers]):
        words = torch.from_numpy(stream.bytes(2 * int(np.prod(shape)))).to(where).view(torch.int16)
        tensors[f"weight.{number}"] = (words & 0x3FFF).view(torch.bfloat16).reshape(shape)  # no NaN
    return tensors


def _host_rows(files: _Files) -> Iterator[Row]:
    def read_on_all_cores() -> None:
        with files.plain.open("rb") as file:
            host_copies.read_next(file, np.empty(files.size, np.uint8))

    files.save()
    files.save_plain()
    files.confirm_load()
    files.tensors.clear()
    torch, all_threads = import_module("torch"), cores.threads()
    for threads in dict.fromkeys([min(2, all_threads), all_threads]):
        torch.set_num_threads(threads)
        with cores.limits(threads=threads):
            ours, peer, floor = (
                files.speed(files.load),
                files.peer_speed(),
                files.speed(read_on_all_cores),
            )
        work = f"load {files.name} to the host, {threads} threads"
        yield Row(work, "cpu", ours, "GB/s", _LOAD, peer, target=peer)
        yield Row(work, "cpu", ours, "GB/s", "a bare read on as many threads", floor)


def _gpu_rows(files: _Files) -> Iterator[Row]:
    yield from _save_rows(files)
    files.confirm_load()
    gpu, ours, peer = str(files.device), files.speed(files.load, samples=5), files.peer_speed()
    work = f"load {files.name} to the GPU"
    yield Row(work, gpu, ours, "GB/s", _LOAD, peer, target=max(20, 3 * peer))

    output, _, peak = python_cost("-c", _FIRST_LOAD, files.where, files.encrypted, files.key)
    peer_output, _, peer_peak = python_cost("-c", _FIRST_LOAD, files.where, files.plain)
    (time, added), (peer_time, peer_added) = (map(float, o.split()) for o in (output, peer_output))
    yield Row(f"{work}, first in its process, with imports", gpu, time, "s", _LOAD, peer_time)
    work = f"{work}, host memory"
    yield Row(work, gpu, added / 2**20, "MiB", _LOAD, peer_added / 2**20, target=1024)
    yield Row(f"{work}, with PyTorch's own", gpu, peak / 2**20, "MiB", _LOAD, peer_peak / 2**20)


def _save_rows(files: _Files) -> Iterator[Row]:
    """modulon flushes the file to the disk before it gives it its name. safetensors does not."""
    ours, theirs, flushes = [], [], []
    for _ in range(3):
        files.encrypted.unlink(missing_ok=True)
        ours.append(_seconds_once(files.save))
        files.plain.unlink(missing_ok=True)
        theirs.append(_seconds_once(files.save_plain))
        with files.plain.open("rb") as file:
            flushes.append(_seconds_once(partial(os.fsync, file.fileno())))
    work, gpu = f"save {files.name} from the GPU", str(files.device)
    times = ours, theirs, [*map(operator.add, theirs, flushes)], flushes
    speed, peer, flushed_peer, disk = (files.size / best(found) / 1e9 for found in times)
    yield Row(work, gpu, speed, "GB/s", _SAVE, peer, target=3 * peer)
    yield Row(work, gpu, speed, "GB/s", f"{_SAVE} and a flush", flushed_peer)
    yield Row(work, gpu, speed, "GB/s", "that flush alone", disk)
    to_null = files.speed(partial(checkpoints.save_file, files.tensors, os.devnull, files.key))
    yield Row(f"{work}, to the null device", gpu, to_null, "GB/s")


def _seconds_once(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start
