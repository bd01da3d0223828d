"""The search for a field's best directions, from its arguments to its rows."""

import math
import sys
import time
from collections.abc import Mapping
from contextlib import closing
from numbers import Real
from pathlib import Path
from typing import Unpack

from modulon.arguments import whole_number
from modulon.cmf.directions import ascent
from modulon.cmf.directions.estimates import FINAL, Direction, Estimator, Flaw
from modulon.cmf.directions.regions import BOX_HINT, region_of
from modulon.cmf.directions.standings import Place, Standings
from modulon.cmf.directions.workers import Workers
from modulon.cmf.expressions.grammar import Expression, abbreviated
from modulon.cmf.fields.field import CMF, require_values, rule_of
from modulon.cmf.fields.positions import Position, coordinates
from modulon.cmf.fields.reading import Reading, ReadingOptions
from modulon.cmf.fields.trajectory import MAX_UNIT_STEPS
from modulon.cmf.shards.starts import advice
from modulon.cmf.shards.symmetries import symmetries_of
from modulon.cmf.sweep.inputs.field_files import field_of
from modulon.cmf.sweep.outputs.rows import ResultRow
from modulon.cmf.walks.results import WalkError
from modulon.errors import InputError, InputTypeError

MAX_TOP = 1000
MAX_START = 500
"""The largest modulus of a start's coordinates. Walks from farther away settle too late."""

# The shares of a budget at which the leaders begin to be confirmed, and the workers to be ended.
_EXPLORING_SHARE, _WORKING_SHARE = 0.7, 0.97
_FITS_PER_ROW = 3  # a first fit may err downwards too, so more than the leaders get a second


def best_directions(
    field: object,
    start: Position,
    top: int = 10,
    *,
    trajectory: object = None,
    seconds: float | None = None,
    distinct: bool | None = None,
    parameters: Mapping[str, Expression] | None = None,
    **reading: Unpack[ReadingOptions],
) -> list[ResultRow]:
    """Find the trajectories from a start whose walks have the greatest limiting delta.

    A box of trajectories grows while it is small, and a local search goes on from its leaders until
    it stops improving. The work is shared among all cores. Nothing proves that no better trajectory
    exists, unless `trajectory` is small enough to be tried whole.

    Parameters
    ----------
    field : CMF, str, path or dict
        The matrix field, in any form that `search` takes.
    start : mapping or sequence
        The point at which every walk begins.
    top : int
        The most rows to return, up to 1,000.
    trajectory : dict, list or path, optional
        A box or a set of points, in any form that `search` takes. Nothing outside it is returned.
    seconds : float, optional
        The most time to take. The rows may then differ from run to run, and from a short budget
        they may come unconfirmed, with a larger ``delta_error``.
    distinct : bool, optional
        Whether trajectories that are images of each other share a row. By default they do unless
        `trajectory` is given.
    parameters : mapping, optional
        Values for the field's parameters.
    **reading
        The keywords that choose how p/q is read, as for the methods of `CMF`.

    Returns
    -------
    list of dict
        The rows, best first. Each is a primitive trajectory whose steps all have inverses, and
        whose walk converges at least exponentially, to a limit that is not seen to be rational.
        Of those that a symmetry of the field and the start permutes, only one is tried.

        - ``start`` and ``trajectory`` are keyed by axis.
        - ``delta`` is the limiting delta, and ``delta_error`` an estimate of its error.
        - ``method`` is ``"primes"`` if delta is a sum over primes, and ``"walk"`` if it is a fit.
        - ``measured_delta`` is the fit to a walk of ``depth`` steps, or None if time ran out.
        - ``rate`` is the limit of -log(error) / depth, or None if that is infinite.
        - ``irrationality_measure`` is the bound 1 + 1/delta, or None unless delta is positive. It
          is a conjecture, since delta is not proven.
        - ``identified`` and ``kind`` are the limit's name and kind, as in a search.
        - ``images`` lists the other trajectories found that have the same delta, the same
          eigenvalues and a Mobius image of the limit. It is empty unless rows are `distinct`.

    Raises
    ------
    WalkError
        If no trajectory has such a walk, or none is found in time. The message counts the reasons.
        For a start on a hyperplane, it names that and offers the nearest interior point.
    ValueError, TypeError
        If an argument is not allowed.

    Examples
    --------
    >>> [best] = best_directions("zeta3", (1, 1), top=1, trajectory={"each": range(4)})
    >>> best["trajectory"], round(best["delta"], 6), round(best["irrationality_measure"], 4)
    ({'x': 1, 'y': 1}, 0.080529, 13.4178)
    """
    began, budget, top = time.monotonic(), _budget(seconds), whole_number(top, "top", 1, MAX_TOP)
    if not isinstance(distinct, bool | None):
        raise InputTypeError(f"distinct must be true or false, not {abbreviated(distinct)}")
    distinct = trajectory is None if distinct is None else distinct
    chosen = CMF(field_of(field, Path())[0], parameters)
    require_values(chosen)
    rule, point = rule_of(chosen), coordinates(chosen.axes, start, "start")
    if any(abs(x) > MAX_START for x in point):
        raise InputError(
            f"the start's coordinates may be at most {MAX_START} in size: take a nearer point of "
            "its shard, which has the same limiting deltas"
        )
    estimator = Estimator(rule, point, Reading.of(rule.size, reading))
    region = region_of(trajectory, rule.axes)

    with closing(Workers(estimator)) as workers:
        standings = Standings(workers, region, symmetries_of(rule, point))
        workers.deadline = began + _EXPLORING_SHARE * budget
        ascent.explore(standings, [*map(float, point)], top)
        was_cut_short, workers.deadline = workers.is_late, began + _WORKING_SHARE * budget
        has_fits = any(x.method == "walk" for x in standings.estimates.values())
        standings.settle(_FITS_PER_ROW * top if has_fits else top, FINAL - 1, distinct=distinct)
        places = standings.settle(top, FINAL, distinct=distinct)
    if places:
        return [_row(estimator, place) for place in places]
    if was_cut_short:
        raise WalkError("unsettled", f"no direction was found in {budget:g} seconds")
    raise _nothing_found(standings.left_out, estimator)


def _nothing_found(left_out: Mapping[Flaw, list[Direction]], estimator: Estimator) -> WalkError:
    if not left_out:
        return WalkError(
            "not_converging",
            f"no trajectory that was given is primitive and has at most {MAX_UNIT_STEPS:,} unit "
            f"steps; {BOX_HINT}",
        )
    counts = [
        f"{len(found):,} for {flaw.value}, {'such as' if found[1:] else 'namely'} {found[0]}"
        for flaw, found in left_out.items()
    ]
    # Another start from the same lattice has the same eigenvalues, so it converges no faster.
    hint = "" if left_out.keys() == {Flaw.SLOW} else advice(estimator.rule, estimator.start)
    reasons = "; ".join(filter(None, [*counts, hint]))
    return WalkError("not_converging", f"each trajectory that was tried is left out: {reasons}")


def _budget(seconds: object) -> float:
    if seconds is None:
        return math.inf
    if isinstance(seconds, bool) or not isinstance(seconds, Real):
        raise InputTypeError(f"seconds must be a number, not {abbreviated(seconds)}")
    if seconds <= 0 or seconds != seconds:  # NaN
        raise InputError(f"seconds must be above 0, not {abbreviated(seconds)}")
    return float(seconds) if seconds < sys.float_info.max else math.inf


def _row(estimator: Estimator, place: Place) -> ResultRow:
    axes, found = estimator.rule.axes, place.estimate
    return {
        "start": dict(zip(axes, map(str, estimator.start), strict=True)),
        "trajectory": dict(zip(axes, found.direction, strict=True)),
        "delta": found.delta,
        "delta_error": found.error,
        "method": found.method,
        "depth": found.depth,
        "measured_delta": found.measured_delta,
        "rate": found.rate if found.rate < math.inf else None,
        "irrationality_measure": 1 + 1 / found.delta if found.delta > found.error else None,
        "identified": found.name and found.name.text,
        "kind": found.name and found.name.kind,
        "images": [dict(zip(axes, image, strict=True)) for image in place.images],
    }
