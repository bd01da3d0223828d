"""Convergents and deltas of batches of walks.

p/q at depth N is exact. Delta also needs the distance to the value at depth 2N, but only to a few
digits: the second half of the walk is multiplied in balls, whose precision is raised until those
digits are certain. A GPU has the time to multiply that half exactly too.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

from flint import arb, arb_mat, fmpq, fmpz, fmpz_mat

from modulon.cmf.formulas import rational
from modulon.cmf.precision import working_precision
from modulon.cmf.walks import products, status
from modulon.cmf.walks.batches import map_items
from modulon.cmf.walks.limits import enclosures
from modulon.cmf.walks.limits.convergence import Convergence
from modulon.cmf.walks.limits.enclosures import WORKING_BITS, Enclosure, Move, Value
from modulon.cmf.walks.products import Factors, Route
from modulon.cmf.walks.results import Convergent, Delta, WalkError
from modulon.cmf.walks.walk import Walk
from modulon.device import registry
from modulon.device.base import Device
from modulon.device.gpu import Gpu


class Measurement(NamedTuple):
    delta: Delta
    enclosure: Enclosure | None
    """Of the limit. It has more digits than the `value`, and a name must hold on them all."""


Result = TypeVar("Result", Convergent, Measurement)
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

    def failed(error: WalkError) -> Convergent:
        return Convergent(error.status, step=error.step, message=error.message)

    if isinstance(device, Gpu):
        return _run(walks, cuts, partial(_fractions, device), finish_reduced, failed)
    return _run(walks, cuts, partial(_factor_lists, device), finish, failed)


def deltas(walks: Sequence[Prepared], depth: int, device: Device) -> list[Delta]:
    return [found.delta for found in measurements(walks, depth, device)]


def measurements(walks: Sequence[Prepared], depth: int, device: Device) -> list[Measurement]:
    host = registry.host_for(device)
    limits: dict[int, Convergence] = {}  # by the identity of a walk

    def cuts(walk: Walk) -> list[int]:
        walk.check(2 * depth)
        if walk.freezing_depth <= 2 * depth:
            return [0, int(walk.freezing_depth)]
        limits[id(walk)] = known = Convergence.of(walk, depth, host)
        return [0, depth, *sorted({sample.depth for sample in known.samples})]

    def finish(walk: Walk, stretches: list[Factors]) -> Measurement:
        rows, fraction = _head(walk, depth, stretches[0])
        value = Value(fraction.p, fraction.q)
        return judged(walk, value, lambda known: _moves(known, rows, value, stretches[1:]))

    def finish_reduced(walk: Walk, found: tuple[tuple[int, int], list[fmpz_mat]]) -> Measurement:
        value = Value(*map(fmpz, found[0]))
        _check_denominator(walk, depth, value.q)
        return judged(walk, value, lambda _: [value.move_to(Value.of(x)) for x in found[1]])

    def judged(walk: Walk, value: Value, moves: Callable[[Convergence], list[Move]]) -> Measurement:
        if walk.freezing_depth <= 2 * depth:
            raise walk.frozen()
        known = limits[id(walk)]
        with working_precision(WORKING_BITS):
            return Measurement(status.delta(known, value, partial(moves, known)), known.best)

    def failed(error: WalkError) -> Measurement:
        return Measurement(Delta(error.status, step=error.step, message=error.message), None)

    found: list[Measurement]
    if isinstance(device, Gpu):
        values = partial(_values, device, limits)
        found = _run(walks, cuts, values, finish_reduced, failed, map_items)
    else:
        found = _run(walks, cuts, partial(_factor_lists, device), finish, failed)
    return [
        Measurement(_confirmed(walk, depth, result, host), enclosure)
        for walk, (result, enclosure) in zip(walks, found, strict=True)
    ]


def _confirmed(walk: Prepared, depth: int, result: Delta, host: Device) -> Delta:
    """A walk that freezes is cut short there, and q may be 0 there though it is not at `depth`."""
    if result.status != "small_denominator" or not isinstance(walk, Walk):
        return result
    if walk.freezing_depth > 2 * depth:
        return result
    [convergent] = convergents([walk], depth, host)
    return Delta("rational", message=walk.frozen().message) if convergent.status == "ok" else result


def _factor_lists(device: Device, routes: Routes) -> Iterator[list[Factors]]:
    return products.factor_lists([Route(walk.step, cuts) for walk, cuts in routes], device)


def _fractions(gpu: Gpu, routes: Routes) -> Iterator[tuple[int, int]]:
    from modulon.cmf.walks.backends.gpu import Stretch, fractions

    stretches = [
        Stretch(walk.step, 0, cuts[1], walk.rows, _columns(walk, walk.columns))
        for walk, cuts in routes
    ]
    return iter(fractions(stretches, gpu))


def _values(
    gpu: Gpu, limits: dict[int, Convergence], routes: Routes
) -> Iterator[tuple[tuple[int, int], list[fmpz_mat]]]:
    """p/q at each walk's first cut; if it has more, the corners of its samples."""
    from modulon.cmf.walks.backends.gpu import Stretch, matrices

    later = [limits[id(walk)].samples if cuts[2:] else [] for walk, cuts in routes]
    stretches = [
        Stretch(walk.step, 0, stop, walk.rows, _columns(walk, columns))
        for (walk, _), samples in zip(routes, later, strict=True)
        for stop, columns in samples
    ]
    corners = iter(matrices(stretches, gpu))
    for fraction, samples in zip(_fractions(gpu, routes), later, strict=True):
        yield fraction, [next(corners) for _ in samples]


def _columns(walk: Walk, columns: fmpz_mat) -> fmpz_mat:
    return fmpz_mat([row[: 1 if walk.reads_one_column else 2] for row in columns.tolist()])


def _run(
    walks: Sequence[Prepared],
    cuts: Callable[[Walk], list[int]],
    multiply: Callable[[Routes], Iterator[Product]],
    finish: Callable[[Walk, Product], Result],
    failed: Callable[[WalkError], Result],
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
        return failed(walk)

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


def _moves(known: Convergence, rows: fmpz_mat, value: Value, tail: list[Factors]) -> list[Move]:
    """From p/q to each of the samples. `rows` are those at the depth."""
    walk, depth, samples = known.walk, known.depth, known.samples
    one_column = walk.reads_one_column
    if one_column:  # then the leading digits of p/q cancel here, exactly, and not in the balls
        rows = fmpz_mat([[value.q, -value.p], [0, 1]]) * rows

    def move(corner: Any) -> Move:
        top, bottom = corner[0, 0], corner[1, 1]
        if not one_column:
            top = value.q * top - value.p * bottom
        return Move(arb(top) / (arb(bottom) * value.q), arb(bottom))

    stops = sorted({sample.depth for sample in samples})
    bits, exact_bits = 192, depth * walk.step.bound_bits(2 * depth)
    while True:
        is_exact = 4 * bits > exact_bits
        kind = fmpz_mat if is_exact else arb_mat
        with working_precision(max(bits, WORKING_BITS) if is_exact else bits):
            stretches = (products.multiply([*map(kind, factors)]) for factors in tail)
            _, *later = accumulate(stretches, operator.mul, initial=kind(rows))
            moves = [move(later[stops.index(stop)] * kind(columns)) for stop, columns in samples]
        if is_exact or enclosures.are_accurate(moves, moves[0].distance, value):
            return moves
        bits *= 4
