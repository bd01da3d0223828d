"""Convergents and deltas of batches of walks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple, TypeAlias

from flint import fmpz

from modulon.cmf.expressions import rational
from modulon.cmf.precision import working_precision
from modulon.cmf.walks import status
from modulon.cmf.walks.backends import backend_for
from modulon.cmf.walks.backends.protocol import Evaluation, ValueRequest, WalkJob
from modulon.cmf.walks.batches import Result, repays_a_gpu
from modulon.cmf.walks.limits.convergence import Convergence
from modulon.cmf.walks.limits.enclosures import Enclosure
from modulon.cmf.walks.results import Convergent, Delta, WalkError
from modulon.cmf.walks.values import WORKING_BITS, Value
from modulon.cmf.walks.walk import Walk
from modulon.device import registry
from modulon.device.base import Device, DeviceName
from modulon.parallel.lazy_pool import LazyPool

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
    chosen = registry.get_or_host(device)  # a caller whose work may repay a GPU has read "auto"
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

    requests = _requests(walks, request)
    answers = backend_for(device).evaluate([x for x in requests if isinstance(x, ValueRequest)])
    return [
        Convergent(found.status, step=found.step, message=found.message)
        if isinstance(found, WalkError)
        else Convergent("ok", rational.coprime_fraction(found.p, found.q))
        for found in _matched(requests, answers, depth)
    ]


def deltas(walks: Sequence[Prepared], depth: int, device: Device) -> list[Delta]:
    return [found.delta for found in measurements(walks, depth, device)]


def numbered_deltas(
    prepare: Callable[[int], Prepared], count: int, depth: int, device: DeviceName
) -> list[Delta]:
    """Measure ``prepare(k)`` for each k below `count`. Each is made by the worker that needs it."""
    if device and registry.is_auto(device):
        device = registry.fastest(device, worth_a_gpu=repays_a_gpu(count, depth), needs_fp64=True)
    with closing(LazyPool(prepare)) as pool:

        def work(batch: range, chosen: Device) -> list[Delta]:
            return backend_for(chosen).map_jobs(pool, partial(_numbered_deltas, depth), batch)

        return in_batches(work, count, depth, device)


def measurements(walks: Sequence[Prepared], depth: int, device: Device) -> list[Measurement]:
    with closing(LazyPool(walks.__getitem__)) as pool:
        return backend_for(device).map_jobs(pool, partial(_numbered, depth), range(len(walks)))


def measuring(walks: Sequence[Prepared], depth: int, host: Device) -> WalkJob[Measurement]:
    """Make the job that `measurements` runs, for a caller whose own job takes it in."""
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

    def classify(walk: Prepared, found: Evaluation | WalkError) -> Measurement:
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

    requests = _requests(walks, request)
    answers = yield [x for x in requests if isinstance(x, ValueRequest)]
    return [*map(classify, walks, _matched(requests, answers, depth))]


def _numbered(
    depth: int, prepare: Callable[[int], Prepared], host: Device, numbers: Sequence[int]
) -> WalkJob[Measurement]:
    return measuring([*map(prepare, numbers)], depth, host)


def _numbered_deltas(
    depth: int, prepare: Callable[[int], Prepared], host: Device, numbers: Sequence[int]
) -> WalkJob[Delta]:
    return [found.delta for found in (yield from _numbered(depth, prepare, host, numbers))]


def _requests(
    walks: Sequence[Prepared], request: Callable[[Walk], ValueRequest]
) -> list[ValueRequest | WalkError]:
    """Return the request of each walk, or the reason that it has none."""
    requests: list[ValueRequest | WalkError] = []
    for walk in walks:
        try:
            requests.append(request(walk) if isinstance(walk, Walk) else walk)
        except WalkError as error:
            requests.append(error)
    return requests


def _matched(
    requests: list[ValueRequest | WalkError], answers: Iterator[Evaluation], depth: int
) -> Iterator[Evaluation | WalkError]:
    """Give the answer to each request, or the reason that its walk has no p/q."""
    for asked in requests:
        if isinstance(asked, WalkError):
            yield asked
        elif (found := next(answers)).q == 0 or asked.walk.step.first_zero < depth:
            yield WalkError("small_denominator", f"q is 0 at depth {depth}")
        else:
            yield found


def _failure(error: WalkError) -> Measurement:
    return Measurement(Delta(error.status, step=error.step, message=error.message), None)
