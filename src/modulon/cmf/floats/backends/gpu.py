"""Compiles a tape into the float walk's GPU kernel, and launches it."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.fields.hypergeometric import HypergeometricRule
from modulon.cmf.fields.reading import Reading
from modulon.cmf.formulas import rational
from modulon.cmf.tape import recording
from modulon.cmf.tape.circuit import Line
from modulon.cmf.tape.tape import Tape
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target

_MAX_LINES = 30_000  # the 5,700 of 6F5 take 9 s to compile, and 25 s in two words
_THREADS = 128
_MAX_SERIES_BYTES = 1 << 30


def compiles(tape: Tape) -> bool:
    """Whether its kernel is short enough. It has two unrolled products of the rows."""
    n_lines = tape.n_lines + 4 * tape.layout.size**3
    return n_lines * tape.layout.words <= _MAX_LINES


def _n_words(tape: Tape) -> int:
    return tape.layout.lows * tape.layout.words


def _groups_at_once(tape: Tape) -> int:
    """A word takes two of a multiprocessor's registers. Two groups have all that a thread may."""
    return min(max(65536 // (_THREADS * 2 * _n_words(tape)), 2), 8)


def _section(tape: Tape, lines: list[Line]) -> Iterator[str]:
    """Each value has a variable of its own. As members of one array they compile far slower."""
    at, names = tape.layout, {}
    for slot, (high, low) in enumerate(tape.constant_words.T.tolist(), at.constants):
        names[slot] = f"real_of({high.hex()}, {low.hex()})"
    for number, (target, *operands, kind) in enumerate(lines):
        for slot in operands:
            if slot not in names:
                names[slot] = f"slot{slot}"
                yield f"const Real slot{slot} = GET({slot});"
        arguments = ", ".join(names[slot] for slot in operands)
        yield f"const Real line{number} = line_of({at.words}, {kind}, {arguments});"
        names[target] = f"line{number}"
    for slot in sorted({line.target for line in lines if line.target < at.constants}):
        yield f"PUT({slot}, {names[slot]});"


@lru_cache(maxsize=16)
def _program(tape: Tape) -> Program:
    text = []
    for number, lines in enumerate(tape.sections):
        text += [f"case {number}: {{", *_section(tape, lines), "} break;"]
    defines: dict[str, int | str] = {
        "LAYOUT": ", ".join(map(str, tape.layout)),
        "N_WORDS": _n_words(tape),
        "THREADS": _THREADS,
        "MIN_GROUPS": _groups_at_once(tape),
    }
    return Program("cmf/floats/kernels/walk.cu", defines, "\n".join(text) + "\n")


def programs(target: Target) -> list[Program]:
    """The 6F5 field at z = 1, and a family, in one word and in two."""
    ring = rational.ring(["n", "c"])
    tapes = (
        recording.field_tape(HypergeometricRule(6, 5, rational.number(1)), Reading.of(5, {})),
        recording.family_tape(*(rational.function(term, ring) for term in ("2*n + c", "n^2"))),
    )
    return [_program(each) for tape in tapes if tape for each in (tape, tape.in_two_words)]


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
) -> tuple[Callable[..., None], int]:
    """What takes some steps of some of these walks, and how many the card runs at once."""
    group_doubles = _THREADS * _n_words(tape) * n_terms
    room = min(_MAX_SERIES_BYTES, gpu.free_bytes() // 4, gpu.max_array_bytes)
    most_groups = min(
        groups_for(len(records), _THREADS),
        gpu.multiprocessors * _groups_at_once(tape),
        max(1, room // (8 * group_doubles)),
    )
    series = gpu.empty(most_groups * group_doubles, np.float64)
    code = gpu.upload(tape.code), gpu.upload(tape.constant_words)
    shared = records, fates, *code, n_terms, series

    def advance(walks: DeviceArray, readings: DeviceArray, begins: bool, n_steps: int) -> None:
        groups = min(groups_for(len(walks), _THREADS), most_groups)
        arguments = walks, len(walks), readings, begins, n_steps, *shared
        gpu.launch(_program(tape), "advance", groups, _THREADS, *arguments)
        gpu.wait()

    return advance, most_groups * _THREADS
