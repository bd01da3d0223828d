"""Compiles a tape into the float walk's GPU kernel, and launches it."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from modulon.cmf.expressions import rational
from modulon.cmf.fields.hypergeometric import HypergeometricRule
from modulon.cmf.fields.reading import Reading
from modulon.cmf.floats.backends.protocol import Batch, Launch, Stepper
from modulon.cmf.tape import recording
from modulon.cmf.tape.circuit import Line
from modulon.cmf.tape.tape import Tape
from modulon.device import memory
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target

_MAX_LINES = 30_000  # the 5,700 of 6F5 take 9 s to compile, and 25 s in two words
_THREADS = 128
_MAX_SERIES_BYTES = 1 << 30
# All the walks of a launch may meet a singular step at once, which no earlier launch foretells. So
# a thread takes few of them.
_MAX_WAVES = 4


def compiles(tape: Tape) -> bool:
    """Say whether a tape's kernel is short enough. It has two unrolled products of the rows."""
    n_lines = tape.n_lines + 4 * tape.layout.size**3
    return n_lines * tape.layout.words <= _MAX_LINES


def _n_words(tape: Tape) -> int:
    return tape.layout.lows * tape.layout.words


def _groups_at_once(tape: Tape) -> int:
    """Count the groups whose slots fit a multiprocessor's 65,536 registers, at two to a word.

    It is never under two groups, since their threads already have all the registers that one may.
    """
    return min(max(65536 // (_THREADS * 2 * _n_words(tape)), 2), 8)


def _section(tape: Tape, lines: list[Line]) -> Iterator[str]:
    """Write a section of a tape in C.

    Each value has a variable of its own. As members of one array they compile far slower.
    """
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
    """List the 6F5 field at z = 1, and a family, in one word and in two."""
    ring = rational.ring(["n", "c"])
    tapes = (
        recording.field_tape(HypergeometricRule(6, 5, rational.number(1)), Reading.of(5, {})),
        recording.family_tape(*(rational.function(term, ring) for term in ("2*n + c", "n^2"))),
    )
    return [_program(each) for tape in tapes if tape for each in (tape, tape.in_two_words)]


class GpuBackend:
    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu

    def start(self, tape: Tape, batch: Batch) -> Stepper:
        gpu, program, n_walks = self.gpu, _program(tape), batch.pairs.shape[1]
        records = gpu.empty((n_walks, tape.layout.record_length), np.float64)
        gpu.launch_each(
            program,
            "start",
            records.size,
            record=False,
            records=records,
            n_walks=n_walks,
            points=gpu.upload(batch.points),
            trajectories=gpu.upload(batch.trajectories),
            pairs=gpu.upload(batch.pairs),
        )
        group_doubles = _THREADS * _n_words(tape) * batch.n_terms
        room = min(_MAX_SERIES_BYTES, memory.room(gpu, 1 / 4) or 0)
        most_groups = min(
            groups_for(n_walks, _THREADS),
            gpu.multiprocessors * _groups_at_once(tape),
            max(1, room // (8 * group_doubles)),
        )
        terms = gpu.empty(most_groups * group_doubles, np.float64)
        code = {"code": gpu.upload(tape.code), "constants": gpu.upload(tape.constant_words)}
        fixed = {"records": records, "terms": terms, "n_terms": batch.n_terms, **code}

        def advance(launch: Launch) -> None:
            n_groups = min(groups_for(len(launch.walks), _THREADS), most_groups)
            arguments = {"n_walks": len(launch.walks), **launch._asdict(), **fixed}
            gpu.launch(program, "advance", n_groups, _THREADS, **arguments)
            gpu.wait()

        return Stepper(advance, most_groups * _THREADS, _MAX_WAVES)
