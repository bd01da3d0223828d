"""A study of how to share AES among a GPU's threads: two textbook kernels, ours, and the CPU.

With an output folder it keeps every timing as CSV, profiles each kernel, and draws charts.
"""

import sys
from collections.abc import Iterator, Sequence
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np

from modulon.bench.aes import noise, size_name
from modulon.bench.aes_study import designs
from modulon.bench.aes_study.designs import Case, Record, Run
from modulon.bench.measure import Row, Settings, confirm, seconds
from modulon.device import cores
from modulon.device.array_types import Array
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.io import files, table_writer

SIZES = tuple(4096 * 4**step for step in range(10))
_SMALL_SIZES = SIZES[:3]
_CHECKED_BYTES = 8 << 20  # at each end of the largest message
_SAMPLE_BYTES = 4 << 20  # a short message is repeated, up to _MAX_CALLS times, to fill a sample
_MAX_CALLS = 20


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    sizes = _SMALL_SIZES if settings.small(device) else SIZES
    own = _cpu_records(sizes) if not isinstance(device, Gpu) else _gpu_records(device, sizes)
    if settings.folder is not None:
        _save(own, device, sizes, settings.folder)
    for design in dict.fromkeys(record["design"] for record in own):
        found = designs.where(own, design=design, bits=128, mode="CTR", bytes=sizes[-1])
        work = f"study: AES-128 CTR, {size_name(sizes[-1])}, {design}"
        yield Row(work, str(device), designs.best_speed(found), "GB/s")


def _timings(
    case: Case, run: Run, target: Array, source: Array, sizes: Sequence[int], gpu: Gpu | None
) -> Iterator[Record]:
    is_emulated = gpu is not None and gpu.target.on_cpu
    for size in sizes:
        calls = 1 if is_emulated else min(max(_SAMPLE_BYTES // size, 1), _MAX_CALLS)
        work = partial(run, target[:size], source[:size])
        is_slow = is_emulated or (size >= 2**28 and (not gpu or case.design in designs.TEXTBOOK))
        taken = seconds(work, gpu, samples=1 if is_slow else 3, calls=calls)
        speed = float(f"{size / taken / 1e9:.4g}")
        yield {**case._asdict(), "bytes": size, "seconds": float(f"{taken:.4g}"), "gb_per_s": speed}


@cache
def _cpu_records(sizes: tuple[int, ...]) -> list[Record]:
    data, target, records = noise(sizes[-1]), np.empty(sizes[-1], np.uint8), []
    for bits, operation in product(designs.KEY_BITS, designs.OPERATIONS):
        for design, threads in ((designs.CPU_ONE, 1), (designs.CPU_ALL, None)):
            case = Case(design, None, bits, *operation)
            run = designs.library(case)
            with cores.limits(threads=threads):
                records += list(_timings(case, run, target, data, sizes, None))
            head = np.empty(256, np.uint8)
            designs.library(case, "python")(head, data[:256])
            confirm(np.array_equal(target[:256], head), str(case))
    return records


def _gpu_records(gpu: Gpu, sizes: Sequence[int]) -> list[Record]:
    data, known, records = noise(sizes[-1]), np.empty(sizes[-1], np.uint8), []
    source, target = gpu.upload(data), gpu.empty(data.size, np.uint8)
    for bits, operation in product(designs.KEY_BITS, designs.OPERATIONS):
        designs.library(Case(designs.CPU_ALL, None, bits, *operation))(known, data)
        for case in designs.gpu_cases(bits, *operation):
            run = designs.on_gpu(case, gpu)
            gpu.clear(target)
            run(target, source)
            for end in (slice(_CHECKED_BYTES), slice(-_CHECKED_BYTES, None)):
                confirm(np.array_equal(gpu.download(target[end]), known[end]), str(case))
            records += list(_timings(case, run, target, source, sizes, gpu))
    return records


def _save(own: list[Record], device: Device, sizes: tuple[int, ...], folder: Path) -> None:
    from modulon.bench.aes_study import traffic  # which also runs as a program

    stem = f"aes-study-{str(device).replace(':', '')}"
    records, counters = own, []
    if isinstance(device, Gpu):
        records = own + _cpu_records(sizes)
        try:
            counters = traffic.profile(device)
            _write_csv(counters, folder / f"{stem}-traffic.csv")
        except traffic.NoProfileError as error:
            print(f"modulon: traffic on {device} was not profiled: {error}", file=sys.stderr)
    _write_csv(records, folder / f"{stem}.csv")
    if find_spec("matplotlib") is None:
        print("modulon: no charts were drawn: install modulon's plot extra", file=sys.stderr)
        return
    charts, hardware = import_module(f"{__name__}.charts"), device.description.partition(";")[0]
    charts.by_size(records, hardware, folder / f"{stem}-sizes.png")
    if isinstance(device, Gpu):
        charts.by_threads(records, hardware, folder / f"{stem}-threads.png")
    if counters:
        charts.traffic(counters, hardware, folder / f"{stem}-traffic.png")


def _write_csv(records: list[Record], path: Path) -> None:
    names = list(records[0])
    with files.writing_text(path) as file:
        file.write(table_writer.lines([names, *(map(record.get, names) for record in records)]))
