"""Makes the `TargetFinder` of a search, whose steps and matrices are built natively."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from flint import fmpz_mat

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.field_steps.batch import NEVER, TABLE, build, one_step
from modulon.cmf.fields import carrying
from modulon.cmf.fields.reading import Reading, readings_to_try
from modulon.cmf.fields.targets import TargetFinder
from modulon.cmf.fields.trajectory import Rule

_NAMES = ("STATE", "OFFSET", "N_LIMBS", "FIRST_POLE", "FIRST_ZERO")


def native_finder(rule: Rule, target: Limit, depth: int, reading: Reading) -> TargetFinder:
    """Make a finder that tries every reading, beginning with this one."""
    readings = readings_to_try(reading, rule.size)
    return TargetFinder(target, depth, readings, partial(one_step, rule), partial(one_matrix, rule))


def one_matrix(rule: Rule, start: carrying.Point, offsets: Sequence[int]) -> fmpz_mat | None:
    """Return what `carrying.matrix_along` does, up to a factor."""
    if max(x.height_bits() for x in start) < 63:
        line = np.array([[int(x.p) for x in start], [int(x.q) for x in start], offsets], np.int64)
        steps = build(rule, (line[:1], line[1:2]), line[2:], constant=True)
        row = {name: int(steps.table[0, TABLE[name]]) for name in _NAMES}
        if row["STATE"] == TABLE["BUILT"] and row["FIRST_POLE"] == row["FIRST_ZERO"] == NEVER:
            words = steps.words[row["OFFSET"] :][: rule.size**2 * row["N_LIMBS"]]
            chunks = words.view(f"V{8 * row['N_LIMBS']}").tolist()
            entries = [int.from_bytes(chunk, "little", signed=True) for chunk in chunks]
            return fmpz_mat(rule.size, rule.size, entries)
    return carrying.matrix_along(rule, start, offsets)
