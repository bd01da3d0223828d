"""Classifies 2 x 2 walks on a GPU: a bounds pass, exact p and q, then a status and bounds on delta.

docs/developers/gpu-search.md describes the stages.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from modulon.bigint import limbs
from modulon.cmf.classifier.backends.cpu import Kernels
from modulon.cmf.classifier.batch import Batch
from modulon.cmf.classifier.jobs import Jobs, State, Verdicts, count_statuses
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.precision import working_precision
from modulon.cmf.sweep import field_walks
from modulon.cmf.sweep.backends import gpu_groups
from modulon.cmf.sweep.backends.gpu_groups import Group, Grouper
from modulon.cmf.sweep.inputs.sources import FieldSource
from modulon.cmf.sweep.inputs.spaces import Indices
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.walks.batches import MAX_BATCH, gpu_batch_size
from modulon.cmf.walks.limits.convergence import GAP_FACTOR
from modulon.device import headers, memory, top_k
from modulon.device.array_types import DeviceArray, on_gpu, on_host
from modulon.device.gpu import Gpu
from modulon.device.program import Program, Target
from modulon.device.rows import take_rows
from modulon.parallel.lazy_pool import LazyPool
from modulon.rns import recurrences

# Besides a `State`, a walk may be waiting to learn how far p/q moves after the depth, or know it.
_NEEDS_TAIL, _HAS_TAIL = len(State), len(State) + 1
_THREADS = 128
_DEFINES = {state.name: state.value for state in State}
_DEFINES |= {"THREADS": _THREADS, "NEEDS_TAIL": _NEEDS_TAIL, "HAS_TAIL": _HAS_TAIL}
_STATUS = Program("cmf/sweep/kernels/status.cu", _DEFINES | {"GAP_FACTOR": GAP_FACTOR})
_BALL, _EXTENDED = 3, 2  # the doubles in the kernels' structs Ball and ExtendedFloat
_CRITERIA = np.dtype([("limit_radius", "f8", _EXTENDED), ("has_limit", "u8")])
_MAX_SCRATCH_BYTES = 2 << 30


@functools.cache
def _bounds_program(n_limbs: int) -> Program:
    sizes = {"LIMBS": n_limbs, "MAX_VARIABLES": gpu_groups.MAX_VARIABLES}
    return Program("cmf/sweep/kernels/bounds.cu", sizes | _DEFINES)


def programs(target: Target) -> list[Program]:
    return [_STATUS, *map(_bounds_program, gpu_groups.LIMB_COUNTS)]


def full_batch(depth: int) -> int:
    """Count the walks that keep a GPU busy.

    A thread has a gcd, so every size of walk in a batch should have some 30,000 members. A walk's
    work is quadratic in its depth.
    """
    return int(field_walks.MAX_BATCH * min(1, (1000 / depth) ** 2))


def _n_slots(terms: int) -> int:
    """Count a walk's integers: those of its step and denominator, its rows and its column."""
    return 5 * terms + 6


class GpuClassifier:
    """Classifies the fractions of the pool's plan, with no work on the host for each walk."""

    def __init__(self, gpu: Gpu, pool: LazyPool[Plan]) -> None:
        self._gpu, self._plan, self._grouper = gpu, pool.context, Grouper(pool)

    @property
    def batch_sizes(self) -> tuple[int, int]:
        """The number of walks to begin with, and the most that a batch should grow to."""
        least = gpu_batch_size(self._plan.depth)
        if self._gpu.target.on_cpu:
            return least, MAX_BATCH
        if self._plan.filter or self._grouper.shares_steps:
            least = max(least, full_batch(self._plan.depth))
        return least, 1 << 20

    def classify(self, indices: Indices) -> GpuClassification:
        found = GpuClassification(self._gpu, self._plan, len(indices))
        for group in self._grouper.groups(indices):
            found.add(group)
        return found


def classify_all(gpu: Gpu, plan: Plan) -> GpuClassification:
    """Classify all the walks of a plan as one batch, for a check against the host.

    As in a search, the cores give their statuses to the walks of a field that end.
    """
    indices = np.arange(plan.space.count)
    if not isinstance(plan.source, FieldSource):
        with closing(LazyPool(plan)) as pool:
            return GpuClassifier(gpu, pool).classify(indices)
    batch = Batch(Kernels(plan.depth, None), gpu, len(indices), 1, -math.inf)
    endless = field_walks.endless(plan, batch, indices)
    found = GpuClassification(gpu, plan, len(indices))
    found.states[:] = batch.verdicts.states
    small = field_walks.are_small(plan, batch, endless)
    found.add_steps(endless[np.flatnonzero(small)], batch.step_bits)
    return found


class GpuClassification:
    """Holds the statuses of a batch of walks, and bounds on their deltas that stay on the GPU."""

    def __init__(self, gpu: Gpu, plan: Plan, count: int) -> None:
        self.gpu, self.plan = gpu, plan
        self.states = np.full(count, State.UNDECIDED, np.uint8)
        self.lower_bounds = gpu.empty(count, np.float64)
        self.upper_bounds = gpu.empty(count, np.float64)

    def add(self, group: Group) -> None:
        """Classify a group. Its arrays take an eighth of the free memory; p and q need the rest."""

        def classify(run: slice) -> None:
            part = group.part(run)
            walks = _WalksOnGpu(self, part.positions, _substitute(self.gpu, part))
            self.states[part.positions] = walks.classify(are_endless=False)

        self._compile_ahead(group.n_limbs, *top_k.programs(self.gpu.target))
        n_slots = 2 * _n_slots(group.terms) + group.n_variables * group.terms
        walk_bytes = 4 * group.n_limbs * n_slots + 8 * group.n_variables + 128
        for _ in memory.in_runs(self.gpu, len(group), walk_bytes, classify, share=1 / 8):
            pass

    def add_steps(self, small: Jobs, step_bits: Indices) -> None:
        """Classify small walks of a field. `step_bits` has a bound for each walk of the batch."""
        bits = step_bits[small.numbers[:, 0]]
        order = np.lexsort((bits, small.field("N_TERMS")))  # neighbouring threads should be alike
        bits = np.maximum(bits[order], field_walks.row_bits(self.plan))
        widths = gpu_groups.widths(bits, self.plan.depth)
        groups = [(x, order[widths == k]) for k, x in enumerate(gpu_groups.LIMB_COUNTS)]
        groups = [(n_limbs, members) for n_limbs, members in groups if len(members)]
        for n_limbs, _ in groups:
            self._compile_ahead(n_limbs)
        words = self.gpu.upload(small.steps.words.view(np.uint32))
        for n_limbs, members in groups:
            self._add_steps(small[members], words, n_limbs)

    def _add_steps(self, jobs: Jobs, words: DeviceArray, n_limbs: int) -> None:
        def classify(run: slice) -> None:
            positions = jobs.numbers[run, 0]
            coefficients = _unpack(self.gpu, self.plan, jobs[run], words, n_limbs)
            walks = _WalksOnGpu(self, positions, coefficients)
            self.states[positions] = walks.classify(are_endless=True)

        own_bytes = 4 * n_limbs * _n_slots(int(jobs.field("N_TERMS").max()))
        for _ in memory.in_runs(self.gpu, len(jobs), 2 * own_bytes + 128, classify, 1 / 8):
            pass

    def _compile_ahead(self, n_limbs: int, *others: Program) -> None:
        products = recurrences.foreseen_programs(self.gpu.target, 2)
        self.gpu.compile_ahead([_bounds_program(n_limbs), _STATUS, *others, *products])

    def verdicts(self, positions: Indices) -> Verdicts:
        """Return the states of these walks, with the upper bounds on their deltas."""
        states, bounds = self.states[positions], self.gpu.download(self.upper_bounds)[positions]
        return Verdicts(states, np.where(states == State.OK, bounds, 0), states == State.OK)

    def statuses(self) -> Counter[str]:
        return count_statuses(self.states)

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
    """p/q in lowest terms, for some of the walks on a GPU."""

    walks: DeviceArray
    """The number of each among those."""
    fractions: DeviceArray
    """The integers, as [walk][p and q][limb]."""
    floats: DeviceArray


def _upload_indices(gpu: Gpu, indices: Indices) -> DeviceArray:
    return gpu.upload(indices.astype(np.uint32))


def _substitute(gpu: Gpu, group: Group) -> DeviceArray:
    """Compute the coefficients in n of each walk's polynomials, as [slot][limb][walk]."""
    count = len(group)
    lengths = [length for step in group.steps for length in step.lengths]
    factors = [factor for step in group.steps for factor in step.factors]
    coefficients = gpu.empty((_n_slots(group.terms), group.n_limbs, count), np.uint32)
    gpu.launch_each(
        _bounds_program(group.n_limbs),
        "substitute",
        count,
        count=count,
        n_variables=group.n_variables,
        terms=group.terms,
        n_step_polynomials=5,
        n_polynomials=len(group.steps[0].lengths),
        step_numbers=_upload_indices(gpu, group.step_numbers),
        substitutions=gpu.upload(group.substitutions),
        offsets=_upload_indices(gpu, np.cumsum([0, *lengths])),
        exponents=gpu.upload(np.concatenate([step.exponents for step in group.steps])),
        factors=gpu.upload(on_host(limbs.from_ints(factors, 32 * group.n_limbs - 1).words)),
        scratch=gpu.empty((group.n_variables, group.terms, group.n_limbs, count), np.uint32),
        coefficients=coefficients,
    )
    return coefficients


def _unpack(gpu: Gpu, plan: Plan, jobs: Jobs, words: DeviceArray, n_limbs: int) -> DeviceArray:
    """Lay out a field's steps as [slot][limb][walk], in a basis whose last column is read."""
    assert isinstance(plan.source, FieldSource)
    reading, terms = plan.source.reading, int(jobs.field("N_TERMS").max())
    order = (0, 1) if reading.column == 1 else (1, 0)
    constants = [*(row[k] for row in reading.initial_values for k in order), 0, 1]
    shapes = np.stack([jobs.field(name) for name in ("OFFSET", "N_TERMS", "N_LIMBS")], 1)
    coefficients = gpu.empty((_n_slots(terms), n_limbs, len(jobs)), np.uint32)
    gpu.launch_each(
        _bounds_program(n_limbs),
        "unpack",
        len(jobs),
        count=len(jobs),
        terms=terms,
        is_swapped=order[0],
        shapes=gpu.upload(shapes.astype(np.uint64)),
        words=words,
        constants=gpu.upload(on_host(limbs.from_ints(constants, 32 * n_limbs - 1).words)),
        coefficients=coefficients,
    )
    return coefficients


class _WalksOnGpu:
    """Holds the arrays of some walks of one width, and launches the kernels on them."""

    def __init__(
        self, result: GpuClassification, positions: Indices, coefficients: DeviceArray
    ) -> None:
        gpu, (n_slots, self._n_limbs, count) = result.gpu, coefficients.shape
        self._result, self._gpu, self._coefficients = result, gpu, coefficients
        self._count, self._terms = count, (n_slots - _n_slots(0)) // 5
        self._launch = functools.partial(gpu.launch_each, _bounds_program(self._n_limbs))
        self._positions = _upload_indices(gpu, positions)
        self._states = gpu.upload(np.full(count, _NEEDS_TAIL, np.uint8))
        self._oscillates = gpu.zeros(count, np.uint8)
        self._moves = gpu.zeros((count, 2, _BALL), np.float64)

    def classify(self, *, are_endless: bool) -> NDArray[np.uint8]:
        """Return each walk's `State`, and store the bounds on its delta in the result."""
        depth = self._result.plan.depth
        if len(chosen := np.flatnonzero(self._bounds_pass(depth, are_endless) == _HAS_TAIL)):
            for members, product in recurrences.products(self._gather(chosen), depth):
                self._classify(self._reduce(chosen[members], product))
        return self._gpu.download(self._states)

    def _bounds_pass(self, depth: int, are_endless: bool) -> NDArray[np.uint8]:
        count, states, moves = self._count, self._states, self._moves
        common = {"terms": self._terms, "depth": depth, "coefficients": self._coefficients}
        launch = functools.partial(self._launch, count=count, **common)
        if not are_endless:
            launch("find_poles", count, states=states)
        launch("find_far_column", count, moves=moves)
        launch("bound_tail", count, states=states, moves=moves)
        slots_per_term = headers.constants("cmf/sweep/kernels/recurrence.cuh")["SCRATCH_SLOTS"]
        n_words = slots_per_term * self._terms * self._n_limbs
        room = min(_MAX_SCRATCH_BYTES, memory.room(self._gpu, 1 / 32) or 0)
        n_threads = min(count, max(1, room // (4 * n_words)))
        scratch = self._gpu.empty((n_words, n_threads), np.uint32)
        arrays = {"scratch": scratch, "states": states, "oscillates": self._oscillates}
        launch("find_oscillation", n_threads, n_threads=n_threads, **arrays)
        return self._gpu.download(states)

    def _gather(self, chosen: Indices) -> recurrences.Walks:
        """Copy the chosen walks into the layout that the exact products take."""
        terms, chosen_on_gpu = self._terms, _upload_indices(self._gpu, chosen)

        def gather(first_slot: int, *sizes: int) -> DeviceArray:
            gathered = self._gpu.empty((len(chosen), *sizes, self._n_limbs), np.uint32)
            self._launch(
                "gather",
                len(chosen) * math.prod(sizes),
                n_chosen=len(chosen),
                count=self._count,
                first_slot=first_slot,
                n_slots=math.prod(sizes),
                chosen=chosen_on_gpu,
                coefficients=self._coefficients,
                gathered=gathered,
            )
            return gathered

        return recurrences.Walks(
            gather(0, 2, 2, terms),
            self._gpu.zeros(len(chosen), np.uint32),
            gather(5 * terms, 2, 2),
            gather(5 * terms + 4, 2, 1),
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
        return _Fractions(_upload_indices(self._gpu, walks), integers, floats)

    def _subtract(self, reduced: _Fractions, limit: NDArray[np.uint32]) -> DeviceArray:
        """Return the distance of each fraction from a limit, which is a fraction too."""
        to_limit = self._gpu.empty((len(reduced.walks), _BALL), np.float64)
        threads = min(_THREADS, self._gpu.group_limit(_STATUS, "subtract"))
        self._gpu.launch(
            Program(_STATUS.path, _STATUS.defines | {"THREADS": threads}),
            "subtract",
            len(reduced.walks),
            threads,
            width=reduced.fractions.shape[-1],
            limit_width=limit.shape[-1],
            fractions=reduced.fractions,
            floats=reduced.floats,
            limit=self._gpu.upload(limit),
            to_limit=to_limit,
        )
        return to_limit

    def _classify(self, reduced: _Fractions) -> None:
        count, criteria, to_limit = len(reduced.walks), np.zeros(1, _CRITERIA), None
        if limit := self._result.plan.source.limit:
            q_bits = int(self._gpu.download(reduced.floats)[:, 1, 1].max(initial=0))
            fraction, criteria["limit_radius"] = _as_a_fraction(limit, (3 * q_bits).bit_length())
            criteria["has_limit"], to_limit = 1, self._subtract(reduced, fraction)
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
            to_limit=to_limit,
            states=self._states,
            lower_bounds=self._result.lower_bounds,
            upper_bounds=self._result.upper_bounds,
        )


@functools.lru_cache(maxsize=16)
def _as_a_fraction(limit: Limit, log_bits: int) -> tuple[NDArray[np.uint32], tuple[float, float]]:
    """Return the limit to over 2^log_bits bits as [p and q][limb], and a bound on its error.

    The bound is a mantissa and an exponent.
    """
    bits = 256 + (1 << log_bits)
    ball = limit.ball(bits)
    if not ball.is_finite():
        return np.zeros((2, 1), np.uint32), (1.0, 0.0)
    with working_precision(bits):
        mantissa, exponent = map(int, ball.mid().man_exp())
        radius, radius_exponent = map(int, ball.rad().man_exp())
    shift = exponent + bits
    top = mantissa << shift if shift >= 0 else mantissa >> -shift
    log_error = max(radius.bit_length() + radius_exponent if radius else -bits, -bits) + 1
    return on_host(limbs.from_ints([top, 1 << bits]).words), (1.0, float(log_error))
