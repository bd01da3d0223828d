"""Classifies walks on a GPU: a bounds pass, exact p and q, then a status and bounds on delta.

docs/developers/gpu-search.md describes the stages.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from contextlib import closing
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modulon.bigint import limbs
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.precision import working_precision
from modulon.cmf.sweep.backends import gpu_groups
from modulon.cmf.sweep.backends.gpu_groups import Group, Grouper, Shape
from modulon.cmf.sweep.inputs.spaces import Indices
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks.batches import MAX_BATCH, gpu_batch_size
from modulon.cmf.walks.limits.convergence import GAP_FACTOR
from modulon.cmf.walks.limits.enclosures import SLOWEST
from modulon.device import headers, memory, top_k
from modulon.device.array_types import DeviceArray, on_gpu, on_host
from modulon.device.gpu import Gpu
from modulon.device.program import Program, Target
from modulon.device.rows import take_rows
from modulon.parallel.lazy_pool import LazyPool
from modulon.rns import recurrences


class State(IntEnum):
    """What the GPU knows of a walk. The members from OK to NOT_CONVERGING are statuses."""

    UNDECIDED = 0
    OK = 1
    POLE = 2
    SMALL_DENOMINATOR = 3
    RATIONAL = 4
    NOT_CONVERGING = 5
    HAS_TAIL = 6
    """The bounds pass has found how far p/q moves after the depth."""
    NEEDS_EXACT_TAIL = 7


_THREADS = 128
_DEFINES = {"THREADS": _THREADS} | {state.name: state.value for state in State}
_LIMITS: dict[str, int | str] = {"GAP_FACTOR": GAP_FACTOR, "SLOWEST": repr(SLOWEST)}
_STATUS = Program("cmf/sweep/kernels/status.cu", _DEFINES | _LIMITS)
_BALL, _EXTENDED = 3, 2  # the doubles in the kernels' structs Ball and ExtendedFloat
_HALFWAY, _GAP = 0, 1  # which of a walk's two `moves` ends at 3/2 of the depth, and at twice it
_CRITERIA = np.dtype([("limit_radius", "f8", _EXTENDED), ("flags", "u4", 2)])
_MAX_SCRATCH_BYTES = 2 << 30


@functools.cache
def _bounds_program(n_limbs: int) -> Program:
    sizes = {"LIMBS": n_limbs, "MAX_VARIABLES": gpu_groups.MAX_VARIABLES}
    return Program("cmf/sweep/kernels/bounds.cu", sizes | _DEFINES)


def programs(target: Target) -> list[Program]:
    return [_STATUS, *map(_bounds_program, gpu_groups.LIMB_COUNTS)]


class GpuClassifier:
    """Classifies the walks of the pool's plan, with no work on the host for each walk."""

    def __init__(self, gpu: Gpu, pool: LazyPool[Plan]) -> None:
        self._gpu, self._plan, self._grouper = gpu, pool.context, Grouper(pool)

    @property
    def batch_sizes(self) -> tuple[int, int]:
        """The number of walks to begin with, and the most that a batch should grow to."""
        least = gpu_batch_size(self._plan.depth)
        if self._gpu.target.on_cpu:
            return least, MAX_BATCH
        # A thread has a gcd, so every size of walk in a batch should have some 30,000 members.
        # A walk's work is quadratic in its depth.
        if self._plan.filter or self._grouper.shares_steps:
            least = max(least, int((1 << 18) * min(1, (1000 / self._plan.depth) ** 2)))
        return least, 1 << 20

    def classify(self, indices: Indices) -> GpuClassification:
        found = GpuClassification(self._gpu, len(indices))
        for group in self._grouper.groups(indices):
            target, size = self._gpu.target, self._grouper.shape.size
            own = _bounds_program(group.n_limbs), _STATUS, *top_k.programs(target)
            self._gpu.compile_ahead([*own, *recurrences.foreseen_programs(target, size)])
            found.add(group, self._grouper.shape)
        return found


def classify_all(gpu: Gpu, plan: Plan) -> GpuClassification:
    """Classify all the walks of a plan as one batch, for a check against the host."""
    with closing(LazyPool(plan)) as pool:
        return GpuClassifier(gpu, pool).classify(np.arange(plan.space.count))


class GpuClassification:
    """Holds the statuses of a batch of walks, and bounds on their deltas that stay on the GPU."""

    def __init__(self, gpu: Gpu, count: int) -> None:
        self.gpu = gpu
        self.states = np.full(count, State.UNDECIDED, np.uint8)
        self.lower_bounds = gpu.empty(count, np.float64)
        self.upper_bounds = gpu.empty(count, np.float64)

    def add(self, group: Group, shape: Shape) -> None:
        """Classify a group. Its arrays take an eighth of the free memory; p and q need the rest."""

        def classify(run: slice) -> None:
            part = group.part(run)
            self.states[part.positions] = _GroupOnGpu(self, part, shape).classify()

        n_slots = 2 * sum(shape.slot_counts(group.terms)) + group.n_variables * group.terms
        walk_bytes = 4 * group.n_limbs * n_slots + 8 * group.n_variables + 128
        for _ in memory.in_runs(self.gpu, len(group), walk_bytes, classify, share=1 / 8):
            pass

    def statuses(self) -> Counter[str]:
        """Count the walks that have each status, of those that are decided."""
        counts = enumerate(np.bincount(self.states).tolist())
        return Counter({State(k).name.lower(): n for k, n in counts if n and k != State.UNDECIDED})

    def undecided(self) -> Indices:
        """List the positions in the batch of the walks that have no status yet."""
        return np.flatnonzero(self.states == State.UNDECIDED)

    def best(self, count: int) -> tuple[Indices, NDArray[np.float64], NDArray[np.float64]]:
        """Return the positions, lower bounds and upper bounds of the `count` best walks.

        They are in descending order of their upper bounds.
        """
        has_delta = self.states == State.OK
        if not (count := min(count, int(has_delta.sum()))):
            return np.empty(0, np.int64), np.empty(0), np.empty(0)
        positions = top_k.top_k(self.gpu, self.upper_bounds, has_delta, count, largest=True)
        bounds = (take_rows(bound, positions) for bound in (self.lower_bounds, self.upper_bounds))
        lower, upper = (self.gpu.download(on_gpu(bound)) for bound in bounds)
        return self.gpu.download(positions), lower, upper


class _Fractions(NamedTuple):
    """p/q in lowest terms, for some of a group's walks."""

    walks: DeviceArray
    """The number of each in the group."""
    fractions: DeviceArray
    """The integers, as [walk][p and q][limb]."""
    floats: DeviceArray


class _GroupOnGpu:
    """Holds the arrays of one group of walks, and launches the kernels on them."""

    def __init__(self, result: GpuClassification, group: Group, shape: Shape) -> None:
        gpu, count = result.gpu, len(group)
        self._result, self._gpu, self._shape, self._group = result, gpu, shape, group
        self._launch = functools.partial(gpu.launch_each, _bounds_program(group.n_limbs))
        self._coefficients = self._substitute()
        self._positions = self._upload_indices(group.positions)
        self._states = gpu.empty(count, np.uint8)
        self._oscillates = gpu.zeros(count, np.uint8)
        self._moves = gpu.zeros((count, 2, _BALL), np.float64)
        self._to_limit = gpu.empty((count, 2, _BALL), np.float64) if shape.limit else None

    def classify(self) -> NDArray[np.uint8]:
        """Return each walk's `State`, and store the bounds on its delta in the result."""
        states = self._bounds_pass()
        if len(chosen := np.flatnonzero(states >= State.HAS_TAIL)):
            for members, product in recurrences.products(self._gather(chosen), self._shape.depth):
                walks = chosen[members]
                reduced = self._reduce(walks, product)
                if len(unbounded := np.flatnonzero(states[walks] == State.NEEDS_EXACT_TAIL)):
                    self._exact_tail(reduced, unbounded, self._gather(walks[unbounded]))
                self._classify(reduced)
        return self._gpu.download(self._states)

    def _upload_indices(self, indices: Indices) -> DeviceArray:
        return self._gpu.upload(indices.astype(np.uint32))

    def _substitute(self) -> DeviceArray:
        """Compute the coefficients in n of each walk's polynomials, as [slot][limb][walk]."""
        gpu, group, count = self._gpu, self._group, len(self._group)
        lengths = [length for step in group.steps for length in step.lengths]
        factors = [factor for step in group.steps for factor in step.factors]
        n_slots = sum(self._shape.slot_counts(group.terms))
        coefficients = gpu.empty((n_slots, group.n_limbs, count), np.uint32)
        self._launch(
            "substitute",
            count,
            count=count,
            n_variables=group.n_variables,
            terms=group.terms,
            n_step_polynomials=self._shape.size**2 + 1,
            n_polynomials=len(group.steps[0].lengths),
            step_numbers=self._upload_indices(group.step_numbers),
            substitutions=gpu.upload(group.substitutions),
            offsets=self._upload_indices(np.cumsum([0, *lengths])),
            exponents=gpu.upload(np.concatenate([step.exponents for step in group.steps])),
            factors=gpu.upload(on_host(limbs.from_ints(factors, 32 * group.n_limbs - 1).words)),
            scratch=gpu.empty((group.n_variables, group.terms, group.n_limbs, count), np.uint32),
            coefficients=coefficients,
        )
        return coefficients

    def _bounds_pass(self) -> NDArray[np.uint8]:
        shape, count, terms = self._shape, len(self._group), self._group.terms
        states, moves = self._states, self._moves
        common = {"terms": terms, "depth": shape.depth, "coefficients": self._coefficients}
        launch = functools.partial(self._launch, count=count, **common)
        poles = {"n_entries": shape.size**2, "zero_is_pole": shape.zero_is_pole}
        launch("find_poles", count, states=states, **poles)
        if shape.is_second_order:
            launch("find_far_column", count, moves=moves)
            launch("bound_tail", count, is_fraction=shape.is_fraction, states=states, moves=moves)
            slots_per_term = headers.constants("cmf/sweep/kernels/recurrence.cuh")["SCRATCH_SLOTS"]
            n_words = slots_per_term * terms * self._group.n_limbs
            room = min(_MAX_SCRATCH_BYTES, memory.room(self._gpu, 1 / 32) or 0)
            n_threads = min(count, max(1, room // (4 * n_words)))
            scratch = self._gpu.empty((n_words, n_threads), np.uint32)
            arrays = {"scratch": scratch, "states": states, "oscillates": self._oscillates}
            launch("find_oscillation", n_threads, n_threads=n_threads, **arrays)
        return self._gpu.download(states)

    def _gather(self, chosen: Indices) -> recurrences.Walks:
        """Copy the chosen walks into the layout that the exact products take."""
        shape, group, chosen_on_gpu = self._shape, self._group, self._upload_indices(chosen)

        def gather(first_slot: int, *sizes: int) -> DeviceArray:
            gathered = self._gpu.empty((len(chosen), *sizes, group.n_limbs), np.uint32)
            self._launch(
                "gather",
                len(chosen) * math.prod(sizes),
                n_chosen=len(chosen),
                count=len(group),
                first_slot=first_slot,
                n_slots=math.prod(sizes),
                chosen=chosen_on_gpu,
                coefficients=self._coefficients,
                gathered=gathered,
            )
            return gathered

        _, rows_slot, columns_slot, _ = np.cumsum(shape.slot_counts(group.terms)).tolist()
        return recurrences.Walks(
            gather(0, shape.size, shape.size, group.terms),
            self._gpu.zeros(len(chosen), np.uint32),
            gather(rows_slot, 2, shape.size),
            gather(columns_slot, shape.size, shape.n_columns),
        )

    def _reduce(self, walks: Indices, product: DeviceArray) -> _Fractions:
        integers, count = recurrences.lowest_terms(product), len(walks)
        floats = self._gpu.empty((count, 2, _EXTENDED), np.float64)
        self._gpu.launch_each(
            _STATUS,
            "round_fractions",
            2 * count,
            count=count,
            width=integers.shape[-1],
            fractions=integers,
            floats=floats,
        )
        return _Fractions(self._upload_indices(walks), integers, floats)

    def _exact_tail(self, reduced: _Fractions, chosen: Indices, walks: recurrences.Walks) -> None:
        """Find the moves of walks of higher order from their exact p and q at the later depths."""
        depth = self._shape.depth
        for move, later_depth in ((_GAP, 2 * depth), (_HALFWAY, (3 * depth + 1) // 2)):
            for members, later in recurrences.products(walks, later_depth):
                self._subtract(reduced, chosen[members], later, self._moves, move)

    def _subtract(
        self,
        reduced: _Fractions,
        members: Indices,
        later: DeviceArray,
        moves: DeviceArray,
        which_move: int,
    ) -> None:
        """Store ``later - fraction`` for each member. `later` has an item for each, or just one."""
        later_width, item_words = later.shape[-1], later[0].size
        threads = min(_THREADS, self._gpu.group_limit(_STATUS, "subtract"))
        self._gpu.launch(
            Program(_STATUS.path, _STATUS.defines | {"THREADS": threads}),
            "subtract",
            len(members),
            threads,
            width=reduced.fractions.shape[-1],
            later_width=later_width,
            later_stride=item_words * (len(later) > 1),
            later_q=item_words - later_width,
            which_move=which_move,
            members=self._upload_indices(members),
            **reduced._asdict(),
            later=later,
            moves=moves,
        )

    def _classify(self, reduced: _Fractions) -> None:
        shape, count, criteria = self._shape, len(reduced.walks), np.zeros(1, _CRITERIA)
        criteria["flags"] = shape.is_second_order, shape.limit is not None
        if shape.limit and self._to_limit is not None:
            q_bits = int(self._gpu.download(reduced.floats)[:, 1, 1].max(initial=0))
            limit, criteria["limit_radius"] = _as_a_fraction(shape.limit, (3 * q_bits).bit_length())
            self._subtract(reduced, np.arange(count), self._gpu.upload(limit), self._to_limit, 0)
        self._gpu.launch_each(
            _STATUS,
            "classify",
            count,
            count=count,
            criteria=criteria,
            walks=reduced.walks,
            positions=self._positions,
            floats=reduced.floats,
            oscillates=self._oscillates,
            moves=self._moves,
            to_limit=self._to_limit,
            states=self._states,
            lower_bounds=self._result.lower_bounds,
            upper_bounds=self._result.upper_bounds,
        )


@functools.lru_cache(maxsize=16)
def _as_a_fraction(limit: Limit, log_bits: int) -> tuple[NDArray[np.uint32], tuple[float, float]]:
    """Return the limit to over 2^log_bits bits as [1][p and q][limb], and a bound on its error.

    The bound is a mantissa and an exponent.
    """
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
    return on_host(limbs.from_ints([top, 1 << bits]).words)[None], (1.0, float(log_error))
