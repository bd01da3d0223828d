"""Classifying a walk: its status, its delta and the digits of its limit.

The gap is the value at twice the depth, minus p/q.
"""

import math
from collections.abc import Callable
from dataclasses import replace

from flint import arb

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.precision import magnitude_bits, working_precision
from modulon.cmf.walks.limits import digits, enclosures
from modulon.cmf.walks.limits.convergence import GAP_FACTOR, Convergence, are_within
from modulon.cmf.walks.limits.enclosures import Enclosure
from modulon.cmf.walks.results import Delta, WalkError
from modulon.cmf.walks.values import Difference, Value
from modulon.cmf.walks.walk import MAX_DEPTH

_CERTAIN_BITS = 64  # of a distance, before its logarithm is rounded to a float
_CERTAIN_PLACES = 16  # decimal places of that logarithm
_DECIMAL_TOLERANCE = 1e-9  # the most that the unknown digits of a decimal limit may move delta
_CHECKED_BITS = 32  # a given limit is checked this far below its distance from p/q
_CLOSER = 16  # and is accepted if the walk is seen to come so many times closer than that
_SHOWN_DIGITS = 20
# The blind deltas of larger walks that oscillate are published, as for the last column of 4F3.
# Above this gap they are about -1, which says rightly that p/q approximates nothing.
_WIDE_GAP = 0.01


def classify(
    convergence: Convergence, value: Value, to_samples: Callable[[], list[Difference]]
) -> Delta:
    """Return the result of a walk whose p/q in lowest terms is `value`, or raise a `WalkError`.

    `to_samples` computes the differences from p/q to the samples that `convergence` asks for.
    """
    walk, depth = convergence.walk, convergence.depth
    if (walk.is_second_order or walk.is_endless) and convergence.outcome == "constant":
        raise WalkError("rational", "p/q stops moving")
    if not walk.is_endless:
        raise walk.end()
    if value.q == 1:
        raise WalkError("small_denominator", f"q is 1 at depth {depth}")

    differences = to_samples()
    gap = differences[0].distance
    has_gap = gap.is_finite() and not gap.is_zero()
    result = Delta("ok", q_bits=value.q.bit_length())
    rate = _rate(gap, depth) if has_gap else None
    if convergence.outcome == "oscillates":
        message = "p/q oscillates for ever"
        if has_gap and not walk.is_second_order and abs(gap) > _WIDE_GAP:
            result = replace(result, blind_delta=_delta(gap, value))
        return replace(result, status="not_converging", convergence_rate=rate, message=message)

    has_settled = has_gap and _has_settled(convergence, value, differences)
    if convergence.refined() is None and convergence.outcome == "grows":
        message = "p/q grows without bound"
        return replace(result, status="not_converging", convergence_rate=rate, message=message)
    result = replace(result, value=convergence.value())
    if has_settled:
        result = replace(result, blind_delta=_delta(gap, value))
    if walk.limit:
        return _with_given_limit(walk.limit, convergence, value, result, gap if has_gap else None)
    if not gap.is_finite():
        raise WalkError("small_denominator", f"q is 0 at depth {2 * depth}")
    if not has_settled:
        return replace(result, status="unsettled", message=unsettled(convergence))
    return replace(result, delta=result.blind_delta, convergence_rate=rate)


def unsettled(convergence: Convergence) -> str:
    """Say that the depth is too small, and which to take."""
    depth = max(convergence.first_depth or convergence.turning_depth, 2 * convergence.depth)
    advice = f"it needs depth {depth} or more"
    if depth > MAX_DEPTH:
        advice = f"it needs more than the greatest depth, {MAX_DEPTH:,}"
    if convergence.best is None and not convergence.is_out_of_reach:
        advice += ", if it converges at all"
    return f"p/q has not settled by depth {2 * convergence.depth}; {advice}"


def _has_settled(convergence: Convergence, value: Value, differences: list[Difference]) -> bool:
    """Whether the value at twice the depth stands for the limit."""
    gap, distances = differences[0].distance, convergence.distances(differences)
    own = None if distances is None else enclosures.around(value, distances, convergence.depth, gap)
    seems_settled = distances is not None and convergence.agrees_with_gap(distances, gap)
    factor = 2  # a walk that may yet turn can be near its limit only by chance
    if own and convergence.is_steady:
        convergence.best, factor = own, GAP_FACTOR
        if seems_settled:
            return True

    def errors(found: Enclosure) -> arb:
        with working_precision(_resolving_bits(value, gap)):
            return found.ball - value.ball()

    def agrees(found: Enclosure) -> bool:
        if seems_settled and own and own.ball.contains(found.ball):
            return convergence.agrees_with_gap(errors(found), gap)
        return are_within(errors(found), gap, factor)

    def decides(found: Enclosure) -> bool:
        error = errors(found)
        return agrees(found) or bool(16 * error.rad() < abs(error).max(abs(gap) / factor))

    best = convergence.refined(decides)
    return best is not None and agrees(best)


def _with_given_limit(
    limit: Limit, convergence: Convergence, value: Value, result: Delta, gap: arb | None
) -> Delta:
    """Complete the result for a walk whose limit was given."""
    within = limit.resolution
    if gap is not None:
        within = within.min(abs(gap) * arb((1, -_CHECKED_BITS)))
    if convergence.tends_to(limit.ball, within) is False:
        assert convergence.best is not None
        shown = digits.of(convergence.best.ball).shared or result.value
        if shown:
            mantissa, mark, exponent = shown.partition("e")
            shown = mantissa[: max(_SHOWN_DIGITS, mantissa.find(".")) + 1] + mark + exponent
        message = f"the walk tends to {shown or 'another number'}, not to the limit given"
        return replace(result, status="not_converging", blind_delta=None, message=message)
    if convergence.best is None:
        return replace(result, status="unsettled", message=unsettled(convergence))
    error = _error(limit, value, gap)
    ball = convergence.best.ball
    if not _CLOSER * ball.rad() < abs(error).min(1 + abs(ball.mid())):
        message = "p/q converges too slowly to confirm the limit given"
        return replace(result, status="unsettled", message=message)
    rate = _rate(error, convergence.depth)
    return replace(result, delta=_delta(error, value), convergence_rate=rate)


def _delta(error: arb, value: Value) -> float:
    return _certain_part(-1 - abs(error).log() / arb(value.q).log())


def _rate(error: arb, depth: int) -> float:
    return _certain_part(-abs(error).log()) / depth


def _certain_part(logarithm: arb) -> float:
    """Round to fixed places. Near 0 a float would keep digits that differ from device to device."""
    return round(float(logarithm), _CERTAIN_PLACES) or 0.0  # and not -0.0


def _resolving_bits(value: Value, distance: arb) -> int:
    """Return the precision at which a number this far from p/q can be subtracted from it."""
    return max(0, max(0, magnitude_bits(value.ball())) - magnitude_bits(distance)) + 128


def _error(limit: Limit, value: Value, gap: arb | None) -> arb:
    """Return limit - p/q, to enough digits for delta."""
    expected = arb((1, -2 * value.q.bit_length())) if gap is None else abs(gap)
    bits = _resolving_bits(value, expected)
    allowed = _DECIMAL_TOLERANCE * arb(value.q).log()
    for _ in range(5):
        ball = limit.ball(bits)
        with working_precision(bits):
            error = ball - value.ball()
        if error.is_finite() and not error.is_zero() and error.rel_accuracy_bits() >= _CERTAIN_BITS:
            return error
        if (n_given := limit.n_decimal_digits) is not None and ball.is_finite():
            if ball.rad() < allowed * abs(error):
                return error
            if ball.rad() < 2 * limit.ball(2 * bits).rad():  # more precision does not help
                missing = math.ceil(float((ball.rad() / (allowed * expected)).log_base(10)))
                raise WalkError(
                    "error",
                    f"the limit has {n_given} digits and this depth needs "
                    f"{n_given + max(missing, 0) + 1}; "
                    "give more digits, or an exact expression such as 6/zeta(3) or 3/2",
                )
        bits *= 2
    raise WalkError("rational", "p/q is equal to the limit")
