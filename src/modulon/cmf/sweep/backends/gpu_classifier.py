"""Takes groups of walks through the card: survey, exact p and q, and a verdict on each."""

from __future__ import annotations

import functools
from collections import Counter
from contextlib import closing
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from modulon.bigint import limbs
from modulon.cmf.naming.constants import Limit
from modulon.cmf.precision import working_precision
from modulon.cmf.sweep.backends.groups import LIMB_COUNTS, MAX_VARIABLES, Group, Indices, Planner
from modulon.cmf.sweep.inputs.sources import FieldSource
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks.limits.convergence import GAP_FACTOR
from modulon.cmf.walks.limits.enclosures import SLOWEST
from modulon.cmf.walks.walk import reads_one_column
from modulon.device import top_k
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import Gpu, groups_for
from modulon.device.memory import in_runs
from modulon.device.program import Program, Target
from modulon.parallel.pool import Pool
from modulon.rns import recurrences


class State(IntEnum):
    """What the card knows of a walk. Those from OK to NOT_CONVERGING are statuses."""

    UNDECIDED = 0
    OK = 1
    POLE = 2
    SMALL_DENOMINATOR = 3
    RATIONAL = 4
    NOT_CONVERGING = 5
    HAS_TAIL = 6
    NEEDS_EXACT_TAIL = 7


_THREADS = 128
_DEFINES = {"THREADS": _THREADS} | {state.name: state.value for state in State}
_LIMITS: dict[str, int | str] = {"GAP_FACTOR": GAP_FACTOR, "SLOWEST": repr(SLOWEST)}
_VERDICT = Program("cmf/sweep/kernels/status.cu", _DEFINES | _LIMITS)
_BALL, _WIDE = 3, 2  # doubles
_HALFWAY, _GAP = 0, 1
_RULES = np.dtype([("limit_radius", "f8", _WIDE), ("flags", "u4", 2)])
_SCRATCH_SLOTS = 54  # for each term of a step, as recurrence.cuh counts them
_SCRATCH_BYTES = 2 << 30  # at most, and never over a 32nd of the free memory


@functools.cache
def _survey(n_limbs: int) -> Program:
    sizes = {"LIMBS": n_limbs, "MAX_VARIABLES": MAX_VARIABLES}
    return Program("cmf/sweep/kernels/bounds.cu", sizes | _DEFINES)


def programs(target: Target) -> list[Program]:
    return [_VERDICT, *map(_survey, LIMB_COUNTS)]


class Shape(NamedTuple):
    """What all the walks of a plan have in common."""

    depth: int
    size: int
    n_columns: int
    is_fraction: bool
    limit: Limit | None
    poles_are_real: bool
    """Whether a zero of a template's denominator makes the status "pole"."""

    @staticmethod
    def of(plan: Plan) -> Shape:
        source, depth = plan.source, plan.depth
        if not isinstance(source, FieldSource):
            return Shape(depth, 2, 1, True, source.limit, True)
        n_columns = 1 if reads_one_column(source.reading.columns) else 2
        poles_are_real = not source.reading.inverse_transpose
        return Shape(depth, source.field.size, n_columns, False, source.limit, poles_are_real)

    @property
    def is_second_order(self) -> bool:
        return (self.size, self.n_columns) == (2, 1)


class Verdicts:
    """Those of one batch. The bounds on the deltas stay on the card."""

    def __init__(self, gpu: Gpu, planner: Planner, indices: Indices) -> None:
        self.gpu, self.shape, count = gpu, Shape.of(planner.plan), len(indices)
        self.states = np.full(count, State.UNDECIDED, np.uint8)
        self.floors = gpu.empty(count, np.float64)
        self.ceilings = gpu.empty(count, np.float64)
        for group in planner.groups(indices):
            self._add(group)

    @staticmethod
    def of(gpu: Gpu, plan: Plan) -> Verdicts:
        """All the walks of a plan as one batch."""
        with closing(Pool(plan)) as pool:
            return Verdicts(gpu, Planner(pool), np.arange(plan.space.count))

    def _add(self, group: Group) -> None:
        """The walks' own arrays take an eighth of the free memory; p and q need the rest."""

        def judge(run: slice) -> None:
            part = group.part(run)
            self.states[part.places] = _Walks(self, part).judged()

        n_slots = sum(_slot_counts(self.shape, group))
        scratch_slots = group.lines.shape[1] * _n_terms(group)
        walk_bytes = 4 * group.n_limbs * (2 * n_slots + scratch_slots) + 8 * group.lines.shape[1]
        for _ in in_runs(self.gpu, len(group), walk_bytes + 128, judge, share=1 / 8):
            pass

    def statuses(self) -> Counter[str]:
        """How many walks have each, of those that are decided."""
        counts = enumerate(np.bincount(self.states).tolist())
        return Counter({State(k).name.lower(): n for k, n in counts if n and k != State.UNDECIDED})

    def best(self, count: int) -> tuple[Indices, NDArray[np.float64], NDArray[np.float64]]:
        """The walks with the highest ceilings, best first: their places, floors and ceilings."""
        has_delta = self.states == State.OK
        if not (count := min(count, int(has_delta.sum()))):
            return np.empty(0, np.int64), np.empty(0), np.empty(0)
        places = top_k.top_k(self.gpu, self.ceilings, has_delta, count, largest=True)
        bounds = (top_k.take(bound, places) for bound in (self.floors, self.ceilings))
        floors, ceilings = map(self.gpu.download, bounds)
        return self.gpu.download(places), floors, ceilings


def _n_terms(group: Group) -> int:
    return 1 + max(template.degree for template in group.templates)


def _slot_counts(shape: Shape, group: Group) -> tuple[int, int, int, int]:
    """Of the step, its denominator, the rows and the columns."""
    terms = _n_terms(group)
    return shape.size**2 * terms, terms, 2 * shape.size, shape.size * shape.n_columns


class _Fractions(NamedTuple):
    """p/q in lowest terms, for some of a group's walks."""

    owners: DeviceArray
    integers: DeviceArray
    floats: DeviceArray


class _Walks:
    """One group on the card."""

    def __init__(self, verdicts: Verdicts, group: Group) -> None:
        gpu, count = verdicts.gpu, len(group)
        self.verdicts, self.gpu, self.shape, self.group = verdicts, gpu, verdicts.shape, group
        self._survey = _survey(group.n_limbs)
        self._coefficients = self._restricted()
        self._places = self._indices(group.places)
        self._states = gpu.empty(count, np.uint8)
        self._oscillates = gpu.zeros(count, np.uint8)
        self._moves = gpu.zeros((count, 2, _BALL), np.float64)
        self._to_limit = gpu.empty((count, 2, _BALL), np.float64) if self.shape.limit else None

    def judged(self) -> NDArray[np.uint8]:
        states = self._surveyed()
        if len(chosen := np.flatnonzero(states >= State.HAS_TAIL)):
            for members, product in recurrences.products(self._gathered(chosen), self.shape.depth):
                owners = chosen[members]
                fractions = self._reduced(owners, product)
                if len(unsure := np.flatnonzero(states[owners] == State.NEEDS_EXACT_TAIL)):
                    self._walk_the_tail(fractions, unsure, self._gathered(owners[unsure]))
                self._judge(fractions)
        return self.gpu.download(self._states)

    def _run(self, program: Program, kernel: str, n_threads: int, *arguments: object) -> None:
        self.gpu.launch(program, kernel, groups_for(n_threads, _THREADS), _THREADS, *arguments)

    def _indices(self, indices: NDArray[Any]) -> DeviceArray:
        return self.gpu.upload(indices.astype(np.uint32))

    def _restricted(self) -> DeviceArray:
        gpu, group, count = self.gpu, self.group, len(self.group)
        n_variables, terms = group.lines.shape[1], _n_terms(group)
        lengths = [length for template in group.templates for length in template.lengths]
        factors = [factor for template in group.templates for factor in template.factors]
        coefficients = gpu.empty(
            (sum(_slot_counts(self.shape, group)), group.n_limbs, count), np.uint32
        )
        self._run(
            *(self._survey, "restrict_to_lines", count, count, n_variables, terms),
            *(self.shape.size**2 + 1, len(group.templates[0].lengths)),
            self._indices(group.owners),
            gpu.upload(group.lines),
            self._indices(np.cumsum([0, *lengths])),
            gpu.upload(np.concatenate([template.exponents for template in group.templates])),
            gpu.upload(limbs.from_ints(factors, 32 * group.n_limbs - 1).words),
            gpu.empty((n_variables, terms, group.n_limbs, count), np.uint32),
            coefficients,
        )
        return coefficients

    def _surveyed(self) -> NDArray[np.uint8]:
        shape, count, terms = self.shape, len(self.group), _n_terms(self.group)

        def run(kernel: str, *arguments: object) -> None:
            self._run(self._survey, kernel, count, count, *arguments)

        arrays = self._coefficients, self._states
        run("find_poles", shape.size**2, terms, shape.depth, shape.poles_are_real, *arrays)
        if shape.is_second_order:
            run("find_far_column", terms, shape.depth, self._coefficients, self._moves)
            run("follow", terms, shape.depth, shape.is_fraction, *arrays, self._moves)
            n_words = _SCRATCH_SLOTS * terms * self.group.n_limbs
            room = min(_SCRATCH_BYTES, self.gpu.free_bytes() // 32, self.gpu.max_array_bytes)
            n_threads = min(count, max(1, room // (4 * n_words)))
            scratch = self.gpu.empty((n_words, n_threads), np.uint32)
            self._run(
                *(self._survey, "find_oscillation", n_threads, count, n_threads, terms),
                *(shape.depth, scratch, *arrays, self._oscillates),
            )
        return self.gpu.download(self._states)

    def _gathered(self, chosen: Indices) -> recurrences.Walks:
        shape, count, on_card = self.shape, len(chosen), self._indices(chosen)

        def gather(first_slot: int, *sizes: int) -> DeviceArray:
            n_slots = int(np.prod(sizes))
            array = self.gpu.empty((count, *sizes, self.group.n_limbs), np.uint32)
            arguments = len(self.group), first_slot, n_slots, on_card, self._coefficients, array
            self._run(self._survey, "gather", count * n_slots, count, *arguments)
            return array

        _, rows_slot, columns_slot, _ = np.cumsum(_slot_counts(shape, self.group)).tolist()
        return recurrences.Walks(
            gather(0, shape.size, shape.size, _n_terms(self.group)),
            self.gpu.zeros(count, np.uint32),
            gather(rows_slot, 2, shape.size),
            gather(columns_slot, shape.size, shape.n_columns),
        )

    def _reduced(self, owners: Indices, product: DeviceArray) -> _Fractions:
        integers, count = recurrences.lowest_terms(product), len(owners)
        floats = self.gpu.empty((count, 2, _WIDE), np.float64)
        self._run(
            _VERDICT, "round_fractions", 2 * count, count, integers.shape[-1], integers, floats
        )
        return _Fractions(self._indices(owners), integers, floats)

    def _walk_the_tail(
        self, fractions: _Fractions, unsure: Indices, walks: recurrences.Walks
    ) -> None:
        """The moves from exact p and q at the later depths, for a walk of higher order."""
        shape = self.shape
        for place, depth in ((_GAP, 2 * shape.depth), (_HALFWAY, (3 * shape.depth + 1) // 2)):
            for members, later in recurrences.products(walks, depth):
                self._subtract(fractions, unsure[members], later, self._moves, place)

    def _subtract(
        self, fractions: _Fractions, members: Indices, later: DeviceArray, moves: Any, place: int
    ) -> None:
        """`later` has an item for each member, or one for them all."""
        width, item = later.shape[-1], later[0].size
        threads = min(_THREADS, self.gpu.group_limit(_VERDICT, "subtract"))
        program = Program(_VERDICT.path, _VERDICT.defines | {"THREADS": threads})
        self.gpu.launch(
            *(program, "subtract", len(members), threads),
            *(fractions.integers.shape[-1], width, item * (len(later) > 1), item - width, place),
            *(self._indices(members), *fractions, later, moves),
        )

    def _judge(self, fractions: _Fractions) -> None:
        shape, count, rules = self.shape, len(fractions.owners), np.zeros(1, _RULES)
        rules["flags"] = shape.is_second_order, shape.limit is not None
        if shape.limit:
            q_bits = int(self.gpu.download(fractions.floats)[:, 1, 1].max(initial=0))
            fraction, rules["limit_radius"] = _as_a_fraction(shape.limit, (3 * q_bits).bit_length())
            self._subtract(
                fractions, np.arange(count), self.gpu.upload(fraction), self._to_limit, 0
            )
        self._run(
            *(_VERDICT, "judge", count, count, rules, fractions.owners, self._places),
            *(fractions.floats, self._oscillates, self._moves, self._to_limit, self._states),
            *(self.verdicts.floors, self.verdicts.ceilings),
        )


@functools.lru_cache(maxsize=16)
def _as_a_fraction(limit: Limit, log_bits: int) -> tuple[NDArray[np.uint32], tuple[float, float]]:
    """The limit to over 2^log_bits bits as [1][p and q][limb], and a Wide above its error."""
    bits = 256 + (1 << log_bits)
    ball = limit.ball(bits)
    if not ball.is_finite():
        return np.zeros((1, 2, 1), np.uint32), (1.0, 0.0)
    with working_precision(bits):
        mantissa, exponent = map(int, ball.mid().man_exp())
        radius, radius_exponent = map(int, ball.rad().man_exp())
    shift = exponent + bits
    top = mantissa << shift if shift >= 0 else mantissa >> -shift
    log_error = max(radius.bit_length() + radius_exponent if radius else -bits, -bits) + 1
    return limbs.from_ints([top, 1 << bits]).words[None], (1.0, float(log_error))
