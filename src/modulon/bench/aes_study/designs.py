"""The kernels that the study compares, each as a function of a target and a source."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from modulon import aes
from modulon.aes import reference
from modulon.device.array_types import Array
from modulon.device.gpu import Gpu
from modulon.device.program import Program, Target

KEY, IV = bytes(range(32)), bytes(range(100, 116))
KEY_BITS = (128, 192, 256)
OPERATIONS = tuple(product(("ECB", "CTR"), ("encrypt", "decrypt")))
GROUP_THREADS = (32, 64, 128, 256)
TEXTBOOK = {"thread per byte": 16, "thread per block": 1}
"""The threads that each design gives an AES block."""
TABLES, BITSLICED = "modulon tables", "modulon bitsliced"
CPU_ONE, CPU_ALL = "CPU, one thread", "CPU, all threads"

Run: TypeAlias = Callable[[Array, Array], object]
"""A function of a target and a source."""
Record: TypeAlias = dict[str, str | float | None]
"""One line of the study's CSV files: the fields of a `Case`, and then its measurements."""


class Case(NamedTuple):
    design: str
    threads: int | None
    """The threads in a group, or None for modulon's kernels, which choose their own."""
    bits: int
    mode: str
    direction: str


def where(records: Iterable[Record], **wanted: object) -> list[Record]:
    return [record for record in records if wanted.items() <= record.items()]


def number(record: Record, name: str) -> float:
    value = record[name]
    assert isinstance(value, int | float)
    return value


def best_speed(records: Iterable[Record]) -> float:
    return max(number(record, "gb_per_s") for record in records)


def gpu_cases(bits: int, mode: str, direction: str) -> Iterator[Case]:
    for design, threads in [*product(TEXTBOOK, GROUP_THREADS), (TABLES, None), (BITSLICED, None)]:
        yield Case(design, threads, bits, mode, direction)


@cache
def _program(threads: int, mode: str, inverse: bool) -> Program:
    defines = {"THREADS": threads, "COUNTER": mode == "CTR", "INVERSE": inverse}
    return Program("bench/aes_study/kernels/textbook.cu", defines)


def programs(target: Target) -> list[Program]:
    variants = ("ECB", False), ("ECB", True), ("CTR", False)
    return [_program(GROUP_THREADS[-1], mode, inverse) for mode, inverse in variants]


def library(case: Case, device: str | None = None) -> Run:
    """Run a case through the public interface, which by default works where its data is."""
    cipher = getattr(aes, case.mode)(KEY[: case.bits // 8], bitsliced=case.design != TABLES)
    crypt, arguments = getattr(cipher, case.direction), (IV,) if case.mode == "CTR" else ()
    return lambda target, source: crypt(source, *arguments, out=target, device=device)


def on_gpu(case: Case, gpu: Gpu) -> Run:
    threads = case.threads
    if threads is None:
        return library(case)
    inverse = (case.mode, case.direction) == ("ECB", "decrypt")
    keys = reference.expand_key(KEY[: case.bits // 8])
    sbox = reference.INVERSE_SBOX if inverse else reference.SBOX
    tables = gpu.upload(np.frombuffer(sbox + b"".join(keys).ljust(15 * 16, b"\0"), np.uint8))
    program, name = _program(threads, case.mode, inverse), case.design.replace(" ", "_")
    high, low = divmod(int.from_bytes(IV), 2**64)

    def run(target: Array, source: Array) -> None:
        n_blocks = source.size // reference.BLOCK
        gpu.launch_each(
            program,
            name,
            n_blocks * TEXTBOOK[case.design],
            target=target,
            source=source,
            n_blocks=n_blocks,
            tables=tables,
            rounds=len(keys) - 1,
            counter_high=high,
            counter_low=low,
        )

    return run
