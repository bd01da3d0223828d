"""Makes walks again from their rows, to show their steps and to plot how they converge."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.fields.field import from_description, step_of
from modulon.cmf.fields.reading import Reading
from modulon.cmf.formulas import pcf
from modulon.cmf.sweep.inputs.keys import Keys
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.walks import measure, products
from modulon.cmf.walks.walk import Walk, checked_depth
from modulon.errors import InputError, InputTypeError
from modulon.io.text import Json

MAX_PLOTTED_DEPTH = 4000
_N_POINTS = 24


class Point(NamedTuple):
    depth: int
    delta: float
    digits: float


class Rebuilder:
    """Makes the walks of a result file again, given its header."""

    def __init__(self, header: Keys) -> None:
        given = header.get("field")
        self._field = from_description(given) if isinstance(given, dict) else None
        self._reading = header.get("reading", {})

    def walk(self, row: ResultRow) -> Walk | None:
        """Return the row's walk, or None if the file says too little: a table has no field."""
        try:
            if row["a"] and row["b"]:
                walk = pcf.prepare((row["a"], row["b"]))
            elif (
                self._field
                and isinstance(self._reading, dict)
                and row["start"]
                and row["trajectory"]
            ):
                own = {"initial_values": row["initial_values"]} if row["initial_values"] else {}
                options: Json = self._reading | own
                reading = Reading.of(self._field.size, options)
                walk = reading.walk(step_of(self._field, row["start"], row["trajectory"]))
            else:
                return None
            limit = Limit.of(row["limit"]) if row["limit"] else None
        except (InputError, InputTypeError):
            return None
        return replace(walk, limit=limit) if isinstance(walk, Walk) else None


def curve(walk: Walk, depth: int) -> list[Point]:
    """Measure delta and the correct digits at depths up to this one, closer together at first."""
    last = checked_depth(min(depth, MAX_PLOTTED_DEPTH), least=1)
    depths = sorted({math.ceil(last * (k / _N_POINTS) ** 2) for k in range(3, _N_POINTS + 1)})
    points = []
    for n in depths:
        [result] = measure.deltas([walk], n, products.resolve(None))
        if result.delta is not None and result.convergence_rate is not None:
            points.append(Point(n, result.delta, n * result.convergence_rate / math.log(10)))
    return points
