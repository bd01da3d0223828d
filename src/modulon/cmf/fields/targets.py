"""The initial values with which a walk through a field tends to a given constant."""

from collections.abc import Sequence
from dataclasses import replace

from flint import arb, fmpz, fmpz_mat

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.naming import relations
from modulon.cmf.precision import working_precision
from modulon.cmf.walks import matrices, measure, product_tree, products, status
from modulon.cmf.walks.backends.protocol import ProductRequest
from modulon.cmf.walks.limits.convergence import Convergence
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.walk import Walk
from modulon.device import registry
from modulon.device.base import Device
from modulon.errors import InputError

# With fewer bits of the column for each number in the relation, even small rows would be missed.
_LEAST_BITS_PER_NUMBER = 24


def with_rows_for(
    walks: Sequence[Walk], depth: int, target: Limit, device: Device
) -> list[measure.Prepared]:
    """Return each walk with rows that are confirmed to lead to the target, or why none is found."""
    if not all(walk.reads_one_column for walk in walks):
        raise InputError("initial values can be found only for a projection onto one column")
    requests = [ProductRequest(walk.step, [0, (3 * depth) // 4, depth]) for walk in walks]
    found, host = [], registry.host_for(device)
    for walk, segments in zip(walks, products.factor_lists(requests, device), strict=True):
        early, late = (product_tree.multiply_primitive(factors) for factors in segments)
        before, after = early * walk.columns, early * (late * walk.columns)
        with working_precision(relations.column_bits(walk.step.size)):
            column = _direction(before.entries()[::2], after.entries()[::2])
            found.append(_confirmed(walk, depth, target, column, host))
    return found


def integer_rows(walk: measure.Prepared) -> list[list[int]] | None:
    return matrices.entrywise(int, walk.rows.tolist()) if isinstance(walk, Walk) else None


def _direction(before: list[fmpz], after: list[fmpz]) -> list[arb]:
    """Divide the column by its largest entry. What the last quarter changed counts as error."""
    pivot = max(range(len(after)), key=lambda k: abs(after[k]))
    if not (before[pivot] and after[pivot]):
        return [arb.nan()] * len(after)
    column = [arb(x) / after[pivot] for x in after]
    earlier = [arb(x) / before[pivot] for x in before]
    change = max((x - y).abs_upper() for x, y in zip(column, earlier, strict=True))
    return [x + arb(0, 16) * change for x in column]


def _confirmed(
    walk: Walk, depth: int, target: Limit, column: list[arb], host: Device
) -> measure.Prepared:
    """Return the walk with the rows that the column suggests, or why they are not confirmed."""
    if rows := relations.rows_leading_to(target, column):
        convergence = Convergence.of(replace(walk, rows=fmpz_mat(rows), limit=target), depth, host)
        outcome = convergence.outcome
        if outcome == "constant" or (
            outcome != "oscillates" and convergence.tends_to(target.ball, target.resolution)
        ):
            return convergence.walk
    missed = f"no integer rows were found that lead to {target.text}"
    convergence = Convergence.of(walk, depth, host)
    if convergence.outcome in ("constant", "oscillates"):
        return WalkError("not_converging", missed)
    best = convergence.refined()
    p, q = (relations.dot(row, column) for row in walk.rows.tolist())
    has_turned = convergence.outcome == "grows" or (best is not None and best.ball.overlaps(p / q))
    is_sharp = column[0].rad() < arb((1, -2 * len(column) * _LEAST_BITS_PER_NUMBER))
    if not has_turned:
        return WalkError("unsettled", f"{missed}: {status.unsettled(convergence)}")
    if not is_sharp:
        return WalkError("unsettled", f"{missed}: too few digits have settled by depth {depth}")
    return WalkError("not_converging", missed)
