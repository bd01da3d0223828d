"""Makes walks again from their rows, to show their steps and to plot how they converge."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.fields.field import from_description, step_of
from modulon.cmf.fields.reading import Reading
from modulon.cmf.formulas import pcf
from modulon.cmf.sweep.inputs.keys import Keys
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.walks import measure
from modulon.cmf.walks.walk import Walk, checked_depth
from modulon.device import registry
from modulon.errors import InputError, InputTypeError
from modulon.io.text import Json

MAX_PLOTTED_DEPTH = 4000
_N_POINTS = 24


class Point(NamedTuple):
    depth: int
    delta: float
    digits: float


def walks_of(rows: Sequence[ResultRow], header: Keys) -> list[Walk | None]:
    """Return each row's walk, or None where the file says too little: a table has no field."""
    given, options = header.get("field"), header.get("reading", {})
    field = from_description(given) if isinstance(given, dict) else None

    def walk_of(row: ResultRow) -> Walk | None:
        with suppress(InputError, InputTypeError):
            if row["a"] and row["b"]:
                walk = pcf.prepare((row["a"], row["b"]), row["limit"])
                return walk if isinstance(walk, Walk) else None
            if field and isinstance(options, dict) and row["start"] and row["trajectory"]:
                chosen: Json = options
                reading = Reading.of(field.size, chosen).as_in(row)
                step = step_of(field, row["start"], row["trajectory"])
                return reading.walk(step, Limit.optional(row["limit"]))
        return None

    return [*map(walk_of, rows)]


def curve(walk: Walk, depth: int) -> list[Point]:
    """Measure delta and the correct digits at depths up to this one, closer together at first."""
    last = checked_depth(min(depth, MAX_PLOTTED_DEPTH), least=1)
    depths = sorted({math.ceil(last * (k / _N_POINTS) ** 2) for k in range(3, _N_POINTS + 1)})
    points = []
    for n in depths:
        [result] = measure.deltas([walk], n, registry.host())
        if result.delta is not None and result.convergence_rate is not None:
            points.append(Point(n, result.delta, n * result.convergence_rate / math.log(10)))
    return points
