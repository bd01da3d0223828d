"""The kernels that the study compares, each as a function of a target and a source."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from modulon import aes
from modulon.aes import reference
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target

KEY, IV = bytes(range(32)), bytes(range(100, 116))
KEY_BITS = (128, 192, 256)
OPERATIONS = tuple(product(("ECB", "CTR"), ("encrypt", "decrypt")))
GROUP_THREADS = (32, 64, 128, 256)
TEXTBOOK = {"thread per byte": 16, "thread per block": 1}
"""The threads that each design gives an AES block."""
TABLES, BITSLICED, CPU_ONE, CPU_ALL = (
    "modulon tables",
    "modulon bitsliced",
    "CPU, one thread",
    "CPU, all threads",
)

Run = Callable[[Any, Any], object]


class Case(NamedTuple):
    design: str
    threads: int | None
    """In a group; our own kernels choose theirs."""
    bits: int
    mode: str
    direction: str


def gpu_cases(bits: int, mode: str, direction: str) -> Iterator[Case]:
    for design, threads in [*product(TEXTBOOK, GROUP_THREADS), (TABLES, None), (BITSLICED, None)]:
        yield Case(design, threads, bits, mode, direction)


@cache
def _program(threads: int, mode: str, inverse: bool) -> Program:
    defines = {"THREADS": threads, "COUNTER": mode == "CTR", "INVERSE": inverse}
    return Program("bench/aes_study/textbook.cu", defines)


def programs(target: Target) -> list[Program]:
    variants = ("ECB", False), ("ECB", True), ("CTR", False)
    return [_program(GROUP_THREADS[-1], mode, inverse) for mode, inverse in variants]


def library(case: Case) -> Run:
    """The public interface, which runs where its data is."""
    cipher = getattr(aes, case.mode)(KEY[: case.bits // 8], bitsliced=case.design != TABLES)
    crypt, arguments = getattr(cipher, case.direction), (IV,) if case.mode == "CTR" else ()
    return lambda target, source: crypt(source, *arguments, out=target)


def on_gpu(case: Case, gpu: Gpu) -> Run:
    threads = case.threads
    if threads is None:
        return library(case)
    inverse = (case.mode, case.direction) == ("ECB", "decrypt")
    keys = reference.expand_key(KEY[: case.bits // 8])
    sbox = reference.INVERSE_SBOX if inverse else reference.SBOX
    tables = gpu.upload(np.frombuffer(sbox + b"".join(keys).ljust(15 * 16, b"\0"), np.uint8))
    program, name = _program(threads, case.mode, inverse), case.design.replace(" ", "_")
    constants = tables, len(keys) - 1, int.from_bytes(IV[:8]), int.from_bytes(IV[8:])

    def run(target: DeviceArray, source: DeviceArray) -> None:
        n_blocks = source.size // reference.BLOCK
        groups = groups_for(n_blocks * TEXTBOOK[case.design], threads)
        gpu.launch(program, name, groups, threads, target, source, n_blocks, *constants)

    return run
