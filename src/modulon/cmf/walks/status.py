"""From p/q and what is known of the limit to a status, a delta and the limit's digits."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

from flint import arb

from modulon.cmf.naming.constants import Limit
from modulon.cmf.precision import working_precision
from modulon.cmf.walks.limits import digits, enclosures
from modulon.cmf.walks.limits.convergence import GAP_FACTOR, Convergence, are_within
from modulon.cmf.walks.limits.enclosures import Enclosure, Move, Value, magnitude_bits
from modulon.cmf.walks.results import Delta, WalkError
from modulon.cmf.walks.walk import MAX_DEPTH

_CERTAIN_BITS = 64  # of a distance, before its logarithm is rounded to a float
_CERTAIN_PLACES = 16  # decimal places of that logarithm
_DECIMAL_TOLERANCE = 1e-9  # the most that the unknown digits of a decimal limit may move delta
_CHECKED_BITS = 32  # a given limit is checked this far below its distance from p/q
_CLOSER = 16  # and is accepted if the walk is seen to come so many times closer than that
_SHOWN_DIGITS = 20
# The blind deltas of larger walks that circle are published, as for the last column of 4F3. Above
# this gap they are about -1, which says rightly that p/q approximates nothing.
_WIDE_SWING = 0.01


def delta(known: Convergence, value: Value, tail: Callable[[], list[Move]]) -> Delta:
    """`tail` gives the moves from p/q, in lowest terms, to the samples of `known`."""
    walk, depth = known.walk, known.depth
    if (walk.is_second_order or walk.is_endless) and known.is_constant:
        raise WalkError("rational", "p/q stops moving")
    if not walk.is_endless:
        raise walk.end()
    if value.q == 1:
        raise WalkError("small_denominator", f"q is 1 at depth {depth}")

    moves = tail()
    gap = moves[0].distance
    has_gap = gap.is_finite() and not gap.is_zero()
    result = Delta("ok", q_bits=value.q.bit_length())
    rate = _rate(gap, depth) if has_gap else None
    if known.oscillates:
        message = "p/q oscillates for ever"
        if has_gap and not walk.is_second_order and abs(gap) > _WIDE_SWING:
            result = replace(result, blind_delta=_exponent(gap, value))
        return replace(result, status="not_converging", convergence_rate=rate, message=message)

    has_settled = has_gap and _has_settled(known, value, moves)
    if known.sharpened(lambda _: True) is None and known.grows:
        message = "p/q grows without bound"
        return replace(result, status="not_converging", convergence_rate=rate, message=message)
    result = replace(result, value=known.value())
    if has_settled:
        result = replace(result, blind_delta=_exponent(gap, value))
    if walk.limit:
        return _against(walk.limit, known, value, result, gap if has_gap else None)
    if not gap.is_finite():
        raise WalkError("small_denominator", f"q is 0 at depth {2 * depth}")
    if not has_settled:
        return replace(result, status="unsettled", message=unsettled(known))
    return replace(result, delta=result.blind_delta, convergence_rate=rate)


def unsettled(known: Convergence) -> str:
    """Says that the depth is too small, and which to take."""
    depth = max(known.first_depth or known.turning_depth, 2 * known.depth)
    if depth > MAX_DEPTH:
        advice = f"it needs more than the greatest depth, {MAX_DEPTH:,}"
    else:
        advice = f"it needs depth {depth} or more"
    if known.best is None and not known.is_out_of_reach:
        advice += ", if it converges at all"
    return f"p/q has not settled by depth {2 * known.depth}; {advice}"


def _has_settled(known: Convergence, value: Value, moves: list[Move]) -> bool:
    """Whether the value at twice the depth stands for the limit."""
    gap, distances = moves[0].distance, known.distances(moves)
    own = None if distances is None else enclosures.around(value, distances, known.depth, gap)
    seems_to = distances is not None and known.bear_out(distances, gap)
    factor = 2  # a walk that may yet turn can be near its limit only by chance
    if own and known.is_steady:
        known.best, factor = own, GAP_FACTOR
        if seems_to:
            return True

    def errors(found: Enclosure) -> arb:
        with working_precision(_resolving_bits(value, gap)):
            return found.ball - value.ball()

    def agrees(found: Enclosure) -> bool:
        if seems_to and own and own.ball.contains(found.ball):
            return known.bear_out(errors(found), gap)
        return are_within(errors(found), gap, factor)

    def decides(found: Enclosure) -> bool:
        error = errors(found)
        return agrees(found) or bool(16 * error.rad() < abs(error).max(abs(gap) / factor))

    best = known.sharpened(decides)
    return best is not None and agrees(best)


def _against(
    limit: Limit, known: Convergence, value: Value, result: Delta, gap: arb | None
) -> Delta:
    """The result for a walk whose limit was given."""
    within = limit.resolution
    if gap is not None:
        within = within.min(abs(gap) * arb((1, -_CHECKED_BITS)))
    if known.tends_to(limit.ball, within) is False:
        assert known.best is not None
        shown = digits.of(known.best.ball).shared or result.value
        if shown:
            mantissa, mark, exponent = shown.partition("e")
            shown = mantissa[: max(_SHOWN_DIGITS, mantissa.find(".")) + 1] + mark + exponent
        message = f"the walk tends to {shown or 'another number'}, not to the limit given"
        return replace(result, status="not_converging", blind_delta=None, message=message)
    if known.best is None:
        return replace(result, status="unsettled", message=unsettled(known))
    error = _error(limit, value, gap)
    if not _CLOSER * known.best.ball.rad() < abs(error).min(1 + abs(known.best.ball.mid())):
        message = "p/q converges too slowly to confirm the limit given"
        return replace(result, status="unsettled", message=message)
    return replace(
        result, delta=_exponent(error, value), convergence_rate=_rate(error, known.depth)
    )


def _exponent(error: arb, value: Value) -> float:
    return _certain_part(-1 - abs(error).log() / arb(value.q).log())


def _rate(error: arb, depth: int) -> float:
    return _certain_part(-abs(error).log()) / depth


def _certain_part(logarithm: arb) -> float:
    """Its error is absolute. Near 0 a float would keep digits that differ from device to device."""
    return round(float(logarithm), _CERTAIN_PLACES) or 0.0  # and not -0.0


def _resolving_bits(value: Value, distance: arb) -> int:
    """The precision at which a number this far from p/q can be subtracted from it."""
    return max(0, max(0, magnitude_bits(value.ball())) - magnitude_bits(distance)) + 128


def _error(limit: Limit, value: Value, gap: arb | None) -> arb:
    """limit - p/q, to enough digits for delta."""
    expected = arb((1, -2 * value.q.bit_length())) if gap is None else abs(gap)
    bits = _resolving_bits(value, expected)
    allowed = _DECIMAL_TOLERANCE * arb(value.q).log()
    for _ in range(5):
        ball = limit.ball(bits)
        with working_precision(bits):
            error = ball - value.ball()
        if error.is_finite() and not error.is_zero() and error.rel_accuracy_bits() >= _CERTAIN_BITS:
            return error
        if limit.n_decimal_digits is not None and ball.is_finite():
            if ball.rad() < allowed * abs(error):
                return error
            if ball.rad() < 2 * limit.ball(2 * bits).rad():  # more precision does not help
                missing = math.ceil(float((ball.rad() / (allowed * expected)).log_base(10)))
                raise _too_few_digits(limit.n_decimal_digits, max(missing, 0) + 1)
        bits *= 2
    raise WalkError("rational", "p/q is equal to the limit")


def _too_few_digits(n_given: int, n_missing: int) -> WalkError:
    return WalkError(
        "error",
        f"the limit has {n_given} digits and this depth needs {n_given + n_missing}; "
        "give more digits, or an exact expression such as 6/zeta(3) or 3/2",
    )
