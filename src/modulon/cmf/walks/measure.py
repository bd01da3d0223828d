"""Convergents and deltas of batches of walks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from flint import fmpz

from modulon.cmf.expressions import rational
from modulon.cmf.precision import working_precision
from modulon.cmf.walks import status
from modulon.cmf.walks.backends import backend_for
from modulon.cmf.walks.backends.protocol import Evaluation, ValueRequest
from modulon.cmf.walks.batches import Result
from modulon.cmf.walks.limits.convergence import Convergence
from modulon.cmf.walks.limits.enclosures import Enclosure
from modulon.cmf.walks.results import Convergent, Delta, WalkError
from modulon.cmf.walks.values import WORKING_BITS, Value
from modulon.cmf.walks.walk import Walk
from modulon.device import registry
from modulon.device.base import Device, DeviceName

Prepared: TypeAlias = Walk | WalkError
"""A walk that could not be set up stays in its batch, as the error that says why."""


class Measurement(NamedTuple):
    delta: Delta
    enclosure: Enclosure | None
    """It holds the limit to more digits than `Delta.value`, and a name must hold on them all."""


def in_batches(
    work: Callable[[range, Device], list[Result]], count: int, depth: int, device: DeviceName
) -> list[Result]:
    """Join the results of `work` on batches of `count` numbered walks, of sizes that suit a device.

    On the CPU even one deep walk goes to a worker process, since Ctrl-C cannot stop FLINT.
    """
    # "auto" is the CPU: only a ranked search repays a GPU, and it chooses for itself.
    chosen = registry.get_or_host(device)
    found = backend_for(chosen).map_batches(lambda batch: work(batch, chosen), count, depth)
    return [result for results in found for result in results]


def alone(work: Callable[[Device], Result], depth: int, device: DeviceName) -> Result:
    """Run the work on one walk as a batch of its own, so that Ctrl-C can stop it at any depth."""
    return in_batches(lambda _, chosen: [work(chosen)], 1, depth, device)[0]


def convergents(walks: Sequence[Prepared], depth: int, device: Device) -> list[Convergent]:
    def request(walk: Walk) -> ValueRequest:
        walk.check(depth)
        last = int(min(depth, walk.freezing_depth)) if walk.is_fraction else depth
        return ValueRequest(walk, last)

    return [
        Convergent(found.status, step=found.step, message=found.message)
        if isinstance(found, WalkError)
        else Convergent("ok", rational.coprime_fraction(found.p, found.q))
        for _, found in _evaluate(walks, depth, device, request)
    ]


def deltas(walks: Sequence[Prepared], depth: int, device: Device) -> list[Delta]:
    return [found.delta for found in measurements(walks, depth, device)]


def measurements(walks: Sequence[Prepared], depth: int, device: Device) -> list[Measurement]:
    host = registry.host_for(device)
    convergences: dict[int, Convergence] = {}  # by the identity of a walk that does not freeze

    def request(walk: Walk) -> ValueRequest:
        walk.check(2 * depth)
        if walk.freezing_depth <= 2 * depth:
            return ValueRequest(walk, int(walk.freezing_depth))
        convergences[id(walk)] = convergence = Convergence.of(walk, depth, host)
        return ValueRequest(walk, depth, convergence.samples)

    def has_value(walk: Walk, found: Evaluation | WalkError) -> bool:
        """A walk is cut short where it freezes, and q may be 0 there though not at `depth`."""
        if isinstance(found, WalkError) and found.status == "small_denominator":
            return convergents([walk], depth, host)[0].status == "ok"
        return isinstance(found, Evaluation)

    def classify(item: tuple[Prepared, Evaluation | WalkError]) -> Measurement:
        walk, found = item
        if isinstance(walk, Walk) and walk.freezing_depth <= 2 * depth and has_value(walk, found):
            return _failure(walk.frozen())
        if isinstance(found, WalkError):
            return _failure(found)
        convergence, value = convergences[id(walk)], Value(fmpz(found.p), fmpz(found.q))
        try:
            with working_precision(WORKING_BITS):
                delta = status.classify(convergence, value, partial(found.differences, value))
        except WalkError as error:
            return _failure(error)
        return Measurement(delta, convergence.best)

    return backend_for(device).map_items(classify, _evaluate(walks, depth, device, request))


def _evaluate(
    walks: Sequence[Prepared], depth: int, device: Device, request: Callable[[Walk], ValueRequest]
) -> Iterator[tuple[Prepared, Evaluation | WalkError]]:
    """Give each walk with the answer to its `request`, or with the reason that it has no p/q."""
    requests: list[ValueRequest | WalkError] = []
    for walk in walks:
        try:
            requests.append(request(walk) if isinstance(walk, Walk) else walk)
        except WalkError as error:
            requests.append(error)
    answers = backend_for(device).evaluate([x for x in requests if isinstance(x, ValueRequest)])
    for walk, asked in zip(walks, requests, strict=True):
        if isinstance(asked, WalkError):
            yield walk, asked
        elif (found := next(answers)).q == 0 or asked.walk.step.first_zero < depth:
            yield walk, WalkError("small_denominator", f"q is 0 at depth {depth}")
        else:
            yield walk, found


def _failure(error: WalkError) -> Measurement:
    return Measurement(Delta(error.status, step=error.step, message=error.message), None)
