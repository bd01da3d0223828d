"""Convergents and deltas of batches of walks.

p/q at depth N is exact. Delta also needs the distance to the value at depth 2N, but only to a few
digits: the second half of the walk is multiplied in balls, whose precision is raised until those
digits are certain. A GPU has the time to multiply that half exactly too.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

from flint import arb, arb_mat, fmpq, fmpz, fmpz_mat

from modulon.cmf import convergence, products, rational
from modulon.cmf.batches import map_items
from modulon.cmf.limits import Limit
from modulon.cmf.precision import working_precision
from modulon.cmf.products import Factors, Route
from modulon.cmf.results import Convergent, Delta, WalkError
from modulon.cmf.walks import Walk
from modulon.device.base import Device
from modulon.device.gpu import Gpu

VALUE_DIGITS = 150
_WORKING_BITS = 576  # holds VALUE_DIGITS
_CERTAIN_BITS = 64  # of a distance, before its logarithm is rounded to a float
_CERTAIN_PLACES = 16  # decimal places of that logarithm
_DECIMAL_TOLERANCE = 1e-9  # the most that the unknown digits of a decimal limit may move delta

Result = TypeVar("Result", Convergent, Delta)
Product = TypeVar("Product")
Routes = list[tuple[Walk, list[int]]]  # each walk with the depths at which its product is cut
Prepared = Walk | WalkError  # a walk that could not be set up stays in its batch as the reason


def convergents(walks: Sequence[Prepared], depth: int, device: Device) -> list[Convergent]:
    def cuts(walk: Walk) -> list[int]:
        walk.check(depth)
        return [0, int(min(depth, walk.freezing_depth)) if walk.is_fraction else depth]

    def finish(walk: Walk, stretches: list[Factors]) -> Convergent:
        return Convergent("ok", rational.fraction(_head(walk, depth, stretches[0])[1]))

    def finish_reduced(walk: Walk, fraction: tuple[int, int]) -> Convergent:
        _check_denominator(walk, depth, fraction[1])
        return Convergent("ok", rational.coprime_fraction(*fraction))

    if isinstance(device, Gpu):
        return _run(walks, cuts, partial(_fractions, device), finish_reduced, Convergent)
    return _run(walks, cuts, partial(_factor_lists, device), finish, Convergent)


def deltas(walks: Sequence[Prepared], depth: int, device: Device) -> list[Delta]:
    def cuts(walk: Walk) -> list[int]:
        without_tail = walk.limit is not None and walk.step.first_pole < 2 * depth
        walk.check(depth if without_tail else 2 * depth)
        if walk.freezing_depth <= 2 * depth:
            return [0, int(walk.freezing_depth)]
        return [0, depth] if without_tail else [0, depth, (3 * depth + 1) // 2, 2 * depth]

    def finish(walk: Walk, stretches: list[Factors]) -> Delta:
        rows, fraction = _head(walk, depth, stretches[0])
        value, tail = _Value(fraction.p, fraction.q), stretches[1:]
        moves = partial(_moves, walk, depth, rows, value, tail) if tail else None
        with working_precision(_WORKING_BITS):
            return _delta(walk, depth, value, moves)

    def finish_reduced(walk: Walk, found: tuple[tuple[int, int], list[fmpz_mat]]) -> Delta:
        value, corners = _Value(*map(fmpz, found[0])), found[1]
        _check_denominator(walk, depth, value.q)
        moves = partial(_exact_moves, value, corners) if corners else None
        with working_precision(_WORKING_BITS):
            return _delta(walk, depth, value, moves)

    if isinstance(device, Gpu):
        found = _run(walks, cuts, partial(_values, device), finish_reduced, Delta, map_items)
    else:
        found = _run(walks, cuts, partial(_factor_lists, device), finish, Delta)
    return [_confirmed(walk, depth, result) for walk, result in zip(walks, found, strict=True)]


def _confirmed(walk: Prepared, depth: int, result: Delta) -> Delta:
    """A walk that freezes is cut short there, and q may be 0 there though it is not at `depth`."""
    if result.status != "small_denominator" or not isinstance(walk, Walk):
        return result
    if walk.freezing_depth > 2 * depth:
        return result
    [convergent] = convergents([walk], depth, products.resolve(None))
    return Delta("rational", message=_freezes(walk)) if convergent.status == "ok" else result


def _freezes(walk: Walk) -> str:
    return f"the walk freezes at depth {walk.freezing_depth}"


def _factor_lists(device: Device, routes: Routes) -> Iterator[list[Factors]]:
    return products.factor_lists([Route(walk.step, cuts) for walk, cuts in routes], device)


def _fractions(gpu: Gpu, routes: Routes) -> Iterator[tuple[int, int]]:
    from modulon.cmf.products_gpu import Stretch, fractions

    stretches = [Stretch(walk.step, 0, cuts[1], walk.rows, _columns(walk)) for walk, cuts in routes]
    return iter(fractions(stretches, gpu))


def _values(gpu: Gpu, routes: Routes) -> Iterator[tuple[tuple[int, int], list[fmpz_mat]]]:
    """p/q at each walk's first cut; if it has more, its corners one step on and at those."""
    from modulon.cmf.products_gpu import Stretch, matrices

    later = [[cuts[1] + 1, *cuts[2:]] if cuts[2:] else [] for _, cuts in routes]
    stretches = [
        Stretch(walk.step, 0, stop, walk.rows, _columns(walk))
        for (walk, _), stops in zip(routes, later, strict=True)
        for stop in stops
    ]
    corners = iter(matrices(stretches, gpu))
    for fraction, stops in zip(_fractions(gpu, routes), later, strict=True):
        yield fraction, [next(corners) for _ in stops]


def _columns(walk: Walk) -> fmpz_mat:
    return fmpz_mat([row[: 1 if walk.reads_one_column else 2] for row in walk.columns.tolist()])


def _run(
    walks: Sequence[Prepared],
    cuts: Callable[[Walk], list[int]],
    multiply: Callable[[Routes], Iterator[Product]],
    finish: Callable[[Walk, Product], Result],
    result: type[Result],
    apply: Callable[..., Iterable[Result]] = map,
) -> list[Result]:
    walks, routes = list(walks), []
    for index, walk in enumerate(walks):
        if isinstance(walk, Walk):
            try:
                routes.append((walk, cuts(walk)))
            except WalkError as error:
                walks[index] = error
    found: Iterator[Product] = multiply(routes)

    def outcome(item: tuple[Prepared, Any]) -> Result:
        walk, product = item
        if isinstance(walk, Walk):
            try:
                return finish(walk, product)
            except WalkError as error:
                walk = error
        return result(walk.status, step=walk.step, message=walk.message)

    items = ((walk, isinstance(walk, Walk) and next(found)) for walk in walks)
    return list(apply(outcome, items))


def _head(walk: Walk, depth: int, factors: Factors) -> tuple[fmpz_mat, fmpq]:
    """The two rows at the end of these factors, and p/q in lowest terms."""
    rows = products.multiply_primitive([walk.rows * factors[0], *factors[1:]])
    corner = rows * walk.columns
    _check_denominator(walk, depth, corner[1, 1])
    return rows, fmpq(corner[0, 0], corner[1, 1])


def _check_denominator(walk: Walk, depth: int, q: Any) -> None:
    if q == 0 or walk.step.first_zero < depth:
        raise WalkError("small_denominator", f"q is 0 at depth {depth}")


class _Value(NamedTuple):
    """A fraction that is known to be in lowest terms. An fmpq would take its gcd again."""

    p: fmpz
    q: fmpz

    def ball(self) -> arb:
        return arb(self.p) / self.q


class _Moves(NamedTuple):
    """How far p/q moves from depth N to depths N + 1, 3N/2 and 2N; NaN where q is 0."""

    next: arb
    halfway: arb
    gap: arb


def _delta(walk: Walk, depth: int, value: _Value, tail: Callable[[], _Moves] | None) -> Delta:
    if walk.freezing_depth <= 2 * depth:
        raise WalkError("rational", _freezes(walk))
    moves = tail() if tail and walk.step.first_zero >= 2 * depth else None
    oscillates = walk.is_second_order and convergence.oscillates(walk)
    if moves and moves.gap.is_zero() and (moves.next.is_zero() or not oscillates):
        raise WalkError("rational", f"p/q is the same at depths {depth} and {2 * depth}")
    if value.q == 1:
        raise WalkError("small_denominator", f"q is 1 at depth {depth}")

    result = Delta("ok", q_bits=value.q.bit_length())
    gap = moves.gap if moves and moves.gap.is_finite() and not moves.gap.is_zero() else None
    if gap is not None:
        result = replace(result, convergence_rate=_rate(gap, depth))
    if oscillates:
        return replace(result, status="not_converging", message="p/q oscillates for ever")
    if gap is None and not walk.limit:
        raise WalkError("small_denominator", f"q is 0 at depth {2 * depth}")

    error: arb = _error(walk.limit, value, gap) if walk.limit else gap
    result = replace(result, convergence_rate=_rate(error, depth))
    if moves and gap is not None:
        if reason := _divergence(walk, depth, value.ball(), moves, error):
            return replace(result, status="not_converging", message=reason)
        result = replace(result, blind_delta=_exponent(gap, value))
        if walk.is_second_order or not convergence.is_doubtful(value.ball(), moves):
            result = replace(result, value=_decimal(value.ball(), moves) if depth > 1 else None)
        else:
            result = replace(result, message="p/q still moves by over 1% and may not converge")
    return replace(result, delta=_exponent(error, value))


def _exponent(error: arb, value: _Value) -> float:
    return _certain_part(-1 - abs(error).log() / arb(value.q).log())


def _rate(error: arb, depth: int) -> float:
    return _certain_part(-abs(error).log()) / depth


def _certain_part(logarithm: arb) -> float:
    """Its error is absolute. Near 0 a float would keep digits that differ from device to device."""
    return round(float(logarithm), _CERTAIN_PLACES) or 0.0  # and not -0.0


def _exact_moves(value: _Value, corners: list[fmpz_mat]) -> _Moves:
    ends = ((corner[0, 0], corner[1, corner.ncols() - 1]) for corner in corners)
    return _Moves(*(arb(value.q * p - value.p * q) / (arb(q) * value.q) for p, q in ends))


def _moves(walk: Walk, depth: int, rows: fmpz_mat, value: _Value, tail: list[Factors]) -> _Moves:
    one_column = walk.reads_one_column
    if one_column:  # then the leading digits of p/q cancel here, exactly, and not in the balls
        rows = fmpz_mat([[value.q, -value.p], [0, 1]]) * rows

    def move(corner: Any) -> arb:
        top, bottom = corner[0, 0], corner[1, 1]
        if not one_column:
            top = value.q * top - value.p * bottom
        return arb(top) / (arb(bottom) * value.q)

    next_move = move(rows * (walk.step.at(depth) * walk.columns))
    bits, exact_bits = 192, depth * walk.step.bound_bits(2 * depth)
    while True:
        is_exact = 4 * bits > exact_bits
        kind = fmpz_mat if is_exact else arb_mat
        with working_precision(max(bits, _WORKING_BITS) if is_exact else bits):
            first, second = (products.multiply([*map(kind, factors)]) for factors in tail)
            middle, columns = kind(rows) * first, kind(walk.columns)
            moves = _Moves(next_move, move(middle * columns), move(middle * (second * columns)))
        if is_exact or _are_accurate(moves, value):
            return moves
        bits *= 4


def _are_accurate(moves: _Moves, value: _Value) -> bool:
    """Whether more precision would change neither delta nor the digits that `_decimal` keeps."""
    last_move = moves.gap - moves.halfway
    if not last_move.is_finite() or moves.gap.rel_accuracy_bits() < _CERTAIN_BITS:
        return False
    unseen = abs(value.ball()) * arb((1, 40 - _WORKING_BITS))
    return bool(last_move.rel_accuracy_bits() >= _CERTAIN_BITS or last_move.rad() < unseen)


def _error(limit: Limit, value: _Value, gap: arb | None) -> arb:
    """limit - p/q, to enough digits for delta."""
    expected = arb((1, -2 * value.q.bit_length())) if gap is None else abs(gap)
    bits = max(0, math.ceil(float((abs(value.ball()).max(1) / expected).log_base(2)))) + 128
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


def _divergence(walk: Walk, depth: int, value: arb, moves: _Moves, error: arb) -> str:
    """Why the walk does not converge to its limit; empty if it does."""
    if not walk.is_second_order:
        if convergence.wanders(value, moves.gap):
            return f"p/q has not settled by depth {2 * depth}"
    elif depth >= 16 and convergence.runs_away(value, moves.halfway, moves.gap):
        nears_limit = walk.limit and abs(error - moves.gap) < abs(error)
        if not nears_limit:
            return "p/q grows without bound"
    if abs(error) > 4096 * (abs(moves.gap) + abs(moves.halfway)):
        return f"the walk tends to {_decimal(value, moves, 20)}, not to the limit given"
    return ""


def _decimal(value: arb, moves: _Moves, n_digits: int = VALUE_DIGITS) -> str | None:
    """The value at depth 2N, to the digits that the last quarter of the walk left alone."""
    last_move = moves.gap - moves.halfway
    radius = 16 * (last_move if last_move.is_finite() else moves.gap).abs_upper()
    value = (value + moves.gap).mid()
    if not abs(value) > radius:
        return "0" if radius < 1e-20 else None
    if radius > 0:
        n_digits = min(n_digits, math.floor(float((abs(value) / radius).log_base(10))))
    return str(value.str(n_digits, radius=False)) if n_digits else None
