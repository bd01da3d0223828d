"""Compiles a tape into the float walk's GPU kernel, and launches it."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modulon.cmf import rational
from modulon.cmf.floats import recording
from modulon.cmf.floats.tape import Tape
from modulon.cmf.hypergeometric import HypergeometricRule
from modulon.cmf.reading import Reading
from modulon.device.gpu import DeviceArray, Gpu, groups_for
from modulon.device.program import Program, Target

MAX_LINES = 12_000  # the 10,670 lines of 10F9 take half a minute to compile

_THREADS = 128
_MAX_SERIES_BYTES = 512 << 20


def _groups_at_once(tape: Tape) -> int:
    """A slot takes two of a multiprocessor's registers. For 6F5, three groups beat two by 5%."""
    return min(max(65536 // (_THREADS * 2 * tape.n_slots), 3), 8)


@lru_cache(maxsize=16)
def _program(tape: Tape) -> Program:
    operands = [f"file[{slot}]" for slot in range(tape.n_slots)]
    for slot, constant in enumerate(tape.constants, tape.layout.constants):
        operands[slot] = constant.hex()
    text = []
    for section, lines in enumerate(tape.sections):
        text.append(f"case {section}:\n")
        for target, a, b, c, subtracts in lines:
            product = f"{'-' * subtracts}{operands[a]}, {operands[b]}"
            text.append(f"file[{target}] = fused({product}, {operands[c]});\n")
        text.append("break;\n")
    defines: dict[str, int | str] = {
        "LAYOUT": ", ".join(map(str, tape.layout)),
        "N_SLOTS": tape.n_slots,
        "THREADS": _THREADS,
        "MIN_GROUPS": _groups_at_once(tape),
    }
    return Program("cmf/floats/gpu.cu", defines, "".join(text))


def programs(target: Target) -> list[Program]:
    """The 6F5 field at z = 1, and a family."""
    ring = rational.ring(["n", "c"])
    tapes = (
        recording.field_tape(HypergeometricRule(6, 5, rational.number(1)), Reading.of(5, {})),
        recording.family_tape(*(rational.function(term, ring) for term in ("2*n + c", "n^2"))),
    )
    return [_program(tape) for tape in tapes if tape]


def new_records(gpu: Gpu, tape: Tape, *tables: NDArray[Any]) -> DeviceArray:
    """New records, from the points, the trajectories, and the two that each walk has."""
    n_walks = tables[-1].shape[1]
    made = gpu.empty((n_walks, tape.layout.record_length), np.float64)
    arguments = made, n_walks, *map(gpu.upload, tables)
    groups = groups_for(made.size, _THREADS)
    gpu.launch(_program(tape), "start", groups, _THREADS, *arguments, record=False)
    return made


def advancer(
    gpu: Gpu, tape: Tape, records: DeviceArray, fates: DeviceArray, n_terms: int
) -> Callable[..., None]:
    """What queues some steps of some of these walks."""
    group_doubles = _THREADS * tape.n_slots * n_terms
    room = min(_MAX_SERIES_BYTES, gpu.free_bytes() // 4, gpu.max_array_bytes)
    most_groups = min(
        groups_for(len(records), _THREADS),
        gpu.multiprocessors * _groups_at_once(tape),
        max(1, room // (8 * group_doubles)),
    )
    series = gpu.empty(most_groups * group_doubles, np.float64)
    code = gpu.upload(tape.words), gpu.upload(np.array(tape.constants))
    shared = records, fates, *code, n_terms, series

    def advance(walks: DeviceArray, values: DeviceArray, begins: bool, n_steps: int) -> None:
        groups = min(groups_for(len(walks), _THREADS), most_groups)
        arguments = walks, len(walks), values, begins, n_steps, *shared
        gpu.launch(_program(tape), "advance", groups, _THREADS, *arguments)

    return advance
