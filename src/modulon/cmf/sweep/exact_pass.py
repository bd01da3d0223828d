"""One numbered range of a plan on one device: the float pass, the exact pass, identification."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple, TypeVar

from modulon.cmf.fields import targets
from modulon.cmf.naming.constants import Limit
from modulon.cmf.sweep import filters
from modulon.cmf.sweep.backends.gpu import State, Verdicts
from modulon.cmf.sweep.backends.groups import Indices, Planner
from modulon.cmf.sweep.inputs.sources import Candidate
from modulon.cmf.sweep.outputs.limit_columns import Marker
from modulon.cmf.sweep.outputs.rows import RESULT_COLUMNS, Row
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks import measure, products
from modulon.cmf.walks.batches import MAX_BATCH, card_batch_size
from modulon.cmf.walks.limits.enclosures import Enclosure
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.walk import Walk
from modulon.device import cores, registry
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.errors import VerificationError
from modulon.parallel.pool import Pool

Result = TypeVar("Result")

MAX_ERRORS_KEPT = 20

_CARD_START_SECONDS = 3
_SLACK = 1e-12  # two roundings of one delta may differ in the last place
_HOST_PIECES = 512  # of the walks that a card leaves; each comes back as its contenders alone
# A card needs thousands of exact walks to be busy, and the float pass may leave a few long ones.
_SURVIVORS_PER_CORE = 64
_MAX_CARD_DEPTH = 10_000  # beyond it, most walks are too large for the card


def columns_of(plan: Plan) -> tuple[str, ...]:
    return tuple(dict.fromkeys(["index", *plan.source.columns, *RESULT_COLUMNS]))


def repays_a_gpu(plan: Plan) -> bool:
    """Whether a card would finish sooner than the cores, its start included.

    A core takes about 3 microseconds for a step of an exact walk. Without `top`, most of the time
    goes into naming limits, which only the cores do.
    """
    if not _is_judged_on_the_card(plan) or plan.depth > _MAX_CARD_DEPTH:
        return False
    seconds = filters.core_seconds(plan) if plan.screen else 3e-6 * plan.depth
    return seconds * plan.space.count / cores.threads() > _CARD_START_SECONDS


def _is_judged_on_the_card(plan: Plan) -> bool:
    return plan.top is not None and plan.target is None


class Outcome(NamedTuple):
    """What a batch comes to. Under `top` its rows are only those that may reach the ranking."""

    rows: list[Row]
    statuses: Counter[str]
    errors: list[Row]


class Evaluator:
    """Each worker makes one, and gives it batch after batch. Those of cards share a `pool`."""

    def __init__(self, plan: Plan, device: Device, pool: Pool[Plan] | None = None) -> None:
        self.plan, self.device, self._pool = plan, device, pool or Pool(plan)
        self._planner = Planner(self._pool)
        self._share = self._on_the_cores if isinstance(device, Gpu) else None

    @property
    def batch_sizes(self) -> tuple[int, int]:
        """The number of walks to begin with, and the most that a batch should grow to."""
        plan = self.plan
        if not isinstance(self.device, Gpu):
            return 1, MAX_BATCH
        least = card_batch_size(plan.depth)
        if not _is_judged_on_the_card(plan) or self.device.target.on_cpu:
            return least, MAX_BATCH
        # A thread has a gcd, so every size of walk in a batch should have some 30,000 members.
        # A walk's work is quadratic in its depth.
        if plan.screen or self._planner.shares_templates:
            least = max(least, int((1 << 18) * min(1, (1000 / plan.depth) ** 2)))
        return least, 1 << 20

    def outcome(self, batch: range, floor: float = -math.inf) -> Outcome:
        """The same on any device. Under `top`, rows with a delta below `floor` may be left out.

        A batch is halved if memory runs out, as when another process has taken the card's.
        """
        try:
            return self._at_once(batch, floor)
        except MemoryError:
            if len(batch) < 2:
                raise
        middle = len(batch) // 2
        return _joined(self.outcome(half, floor) for half in (batch[:middle], batch[middle:]))

    def _at_once(self, batch: range, floor: float) -> Outcome:
        if self.plan.top is None:
            return self._every_row(batch)
        kept = filters.kept(self.plan, batch, self.device, self._share)
        if not isinstance(self.device, Gpu) or not _is_judged_on_the_card(self.plan):
            outcome = self._best(kept.tolist(), floor)
        elif len(kept) < min(len(batch) // 100, _SURVIVORS_PER_CORE * cores.threads()):
            outcome = self._with_the_cores(Outcome([], Counter(), []), kept.tolist(), floor)
        else:
            outcome = self._best_by_the_card(self.device, kept, floor)
        outcome.statuses["filtered"] += len(batch) - len(kept)
        return outcome

    def rows(self, indices: list[int]) -> list[Row]:
        """These walks by the exact pass alone, with their limits neither marked nor named."""
        return [marker.row for marker in self.markers(indices)]

    def markers(self, indices: list[int]) -> list[Marker]:
        return self._measured({k: self.plan.source.candidate(self.plan.space[k]) for k in indices})

    def confirm(self, rows: list[Row]) -> None:
        """Walks these again on the host, if they came from a card's integers."""
        if isinstance(self.device, Gpu) and not _is_judged_on_the_card(self.plan):
            claims = [(row["index"], row["delta"] - _SLACK, row["delta"] + _SLACK) for row in rows]
            self._on_the_cores(partial(_confirmed, str(self.device)), claims)

    def _on_the_cores(self, work: Callable[[Plan, Any], Result], items: list[Any]) -> list[Result]:
        """The card's kernel stays the one that is said to have run."""
        with products.kernel_unchanged():
            return self._pool.map(work, items)

    def _every_row(self, batch: range) -> Outcome:
        source, space, candidates = self.plan.source, self.plan.space, {}
        verdicts = filters.verdicts(self.plan, batch, self.device, self._share).tolist()
        for index, verdict in zip(batch, verdicts, strict=True):
            if verdict == filters.KEPT:
                candidates[index] = source.candidate(space[index])
            else:
                candidates[index] = Candidate(source.labels(space[index]), filters.REASONS[verdict])
        markers = self._measured(candidates)
        if isinstance(self.device, Gpu):
            rows = self._on_the_cores(_named_anew, [(x.row, x.enclosure) for x in markers])
        else:
            rows = [*map(_named, markers)]
        return Outcome(rows, *_tally(rows))

    def _best(self, indices: list[int], floor: float) -> Outcome:
        markers = self.markers(indices)
        usable = [x for x in markers if x.row["status"] == "ok" and x.row["delta"] >= floor]
        usable.sort(key=lambda marker: -marker.row["delta"])
        rows = [marker.row for marker in markers]
        return Outcome(self._contenders(map(Marker.marked, usable)), *_tally(rows))

    def _best_by_the_card(self, gpu: Gpu, indices: Indices, floor: float) -> Outcome:
        """Each row that is reported comes from the host, as do the statuses the card lacks."""
        verdicts = Verdicts(gpu, self._planner, indices)
        judged = Outcome(self._rechecked(verdicts, indices, floor), verdicts.statuses(), [])
        rest = indices[verdicts.states == State.UNDECIDED].tolist()
        return self._with_the_cores(judged, rest, floor)

    def _with_the_cores(self, judged: Outcome, rest: list[int], floor: float) -> Outcome:
        """Adds the walks `rest` to what is known of a batch."""
        size = 1 + len(rest) // _HOST_PIECES
        pieces = [rest[k : k + size] for k in range(0, len(rest), size)]
        others = self._on_the_cores(partial(_on_the_host, floor), pieces)
        rows, statuses, errors = _joined([judged, *others])
        rows.sort(key=lambda row: (-row["delta"], row["index"]))
        return Outcome(
            self._contenders(row for row in rows if row["delta"] >= floor), statuses, errors
        )

    def _rechecked(self, verdicts: Verdicts, indices: Indices, floor: float) -> list[Row]:
        """Walks again every one whose bounds leave it a chance, and holds it to those bounds."""
        rows: list[Row] = []
        top = self.plan.top or 1
        count, n_seen = top, 0
        while True:
            places, floors, ceilings = verdicts.best(count)
            claims = [
                *zip(indices[places].tolist(), floors.tolist(), ceilings.tolist(), strict=True)
            ]
            fresh = [claim for claim in claims[n_seen:] if claim[2] >= floor]
            rows += self._on_the_cores(partial(_confirmed, str(self.device)), fresh)
            deltas = sorted(row["delta"] for row in rows if row["kind"] != "rational")
            floor = max(floor, deltas[-top]) if len(deltas) >= top else floor
            if len(claims) < count or ceilings[-1] < floor:
                return rows
            count, n_seen = 2 * count, count

    def _contenders(self, rows: Iterable[Row]) -> list[Row]:
        """Marked rows, best first, down to the one that makes `top` whose limit is not rational."""
        contenders, n_wanted = [], self.plan.top or 1
        for row in rows:
            contenders.append(row)
            n_wanted -= row["kind"] != "rational"
            if not n_wanted:
                break
        return contenders

    def _aim(self, candidates: dict[int, Candidate], target: Limit) -> None:
        """Gives each walk the initial values that lead to the target."""
        depth, walks = self.plan.depth, {}
        for index, candidate in candidates.items():
            if isinstance(walk := candidate.walk, Walk) and walk.is_endless:
                try:
                    walk.check(depth)
                    walks[index] = walk
                except WalkError as error:
                    candidates[index] = candidate._replace(walk=error)
        found = targets.aimed([*walks.values()], depth, target, self.device)
        for index, aimed in zip(walks, found, strict=True):
            rows = targets.rows_of(aimed)
            candidates[index] = Candidate(
                candidates[index].labels | {"initial_values": rows}, aimed
            )

    def _measured(self, candidates: dict[int, Candidate]) -> list[Marker]:
        if self.plan.target:
            self._aim(candidates, self.plan.target)
        by_depth = defaultdict(list)
        for index, candidate in candidates.items():
            by_depth[candidate.depth or self.plan.depth].append(index)
        markers, blank = {}, dict.fromkeys(columns_of(self.plan))
        host = registry.host_for(self.device)
        for depth, indices in by_depth.items():
            walks = [candidates[index].walk for index in indices]
            results = measure.measurements(walks, depth, self.device)
            for index, walk, (result, enclosure) in zip(indices, walks, results, strict=True):
                row = blank | candidates[index].labels | vars(result)
                row.update(index=index, depth=depth, message=result.message or None)
                made = walk if isinstance(walk, Walk) else None
                if made and made.limit:
                    row["limit"] = made.limit.text
                markers[index] = Marker(self.plan, row, host, enclosure, made)
        return [markers[index] for index in candidates]


def _joined(parts: Iterable[Outcome]) -> Outcome:
    whole = Outcome([], Counter(), [])
    for rows, statuses, errors in parts:
        whole.rows.extend(rows)
        whole.statuses.update(statuses)
        whole.errors.extend(errors[: MAX_ERRORS_KEPT - len(whole.errors)])
    return whole


def _tally(rows: list[Row]) -> tuple[Counter[str], list[Row]]:
    errors = [row for row in rows if row["status"] == "error"][:MAX_ERRORS_KEPT]
    return Counter(row["status"] for row in rows), errors


def _named(marker: Marker) -> Row:
    if marker.row["status"] == "ok":
        marker.marked()
        marker.named()
    return marker.row


def _named_anew(plan: Plan, measured: tuple[Row, Enclosure | None]) -> Row:
    row, enclosure = measured
    return _named(Marker(plan, row, registry.host(), enclosure))


def _on_the_host(floor: float, plan: Plan, indices: list[int]) -> Outcome:
    return Evaluator(plan, registry.host())._best(indices, floor)


def _confirmed(gpu: str, plan: Plan, claim: tuple[int, float, float]) -> Row:
    """The host's row for a walk whose delta a card has put between two bounds."""
    index, low, high = claim
    [marker] = Evaluator(plan, registry.host()).markers([index])
    row = marker.row
    if row["status"] != "ok" or not low <= row["delta"] <= high:
        raise VerificationError(
            f"{gpu} and the CPU disagree on walk {index}: the delta is "
            f"{(low + high) / 2!r} there, and {row['delta'] or row['status']} here"
        )
    return marker.marked()
