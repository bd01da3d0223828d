"""Specialises and launches the GPU's hash kernels."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from modulon.device.array_types import Array
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target, constant_array
from modulon.field.goldilocks import MONTGOMERY_R, P
from modulon.hashes.batch import Batch
from modulon.hashes.constants import POSEIDON2_EXTERNAL, WIDTH
from modulon.hashes.permutations import Permutation, Poseidon2, Power, Rescue
from modulon.hashes.sponges import SPONGES, Sponge

_THREADS = 128
_RESIDENT_GROUPS = 5  # 96 registers a thread: the fastest of 4 to 8 groups on Hopper
_NARROW_STATES = 8
# Up to this many messages a multiprocessor, a thread for each element is the faster (H100).
_NARROW_LIMIT = 128
_PHI = 2**32
_WITH_INT = Program("hashes/kernels/with_int.cu")


def programs(target: Target) -> Iterator[Program]:
    yield _WITH_INT
    distinct = {(sponge.permutation, sponge.rate_start): sponge for sponge in SPONGES.values()}
    for sponge in distinct.values():
        yield _program(sponge, False, target.fast_fp64)
        if isinstance(sponge.permutation(), Rescue):
            yield _program(sponge, True, target.fast_fp64)


def _constant_limbs(words: Iterable[int]) -> str:
    """Each constant as two limbs, with 64 (phi + 1, phi - 2) added, which stands for zero."""
    pairs = ((w % _PHI + 64 * (_PHI + 1), w // _PHI + 64 * (_PHI - 2)) for w in words)
    return constant_array("u64", "ROUND_CONSTANTS", chain(*pairs))


def _sbox_addends(rounds: Poseidon2) -> str:
    """For each full round, what the linear layer turns into the next one's constants, if any."""
    from flint import nmod_mat

    zeros = (0,) * WIDTH
    following = nmod_mat([*rounds.initial[1:], zeros, *rounds.terminal[1:], zeros], P)
    early = following * nmod_mat(POSEIDON2_EXTERNAL, P).inv().transpose()
    words = ((int(word) - 2 * _PHI**2) % P for word in early.entries())
    return constant_array("u64", "SBOX_ADDENDS", words)


def _tables(permutation: Permutation) -> str:
    if not isinstance(permutation, Rescue):
        rows = permutation.initial[0], permutation.terminal[0], permutation.internal
        return _constant_limbs(chain(*rows)) + _sbox_addends(permutation)
    steps = permutation.steps
    text = _constant_limbs(chain(*(step.constants for step in steps)))
    text += constant_array("u32", "STEP_MIXES", (int(step.mixes) for step in steps))
    text += constant_array("u32", "STEP_POWERS", (int(step.power) for step in steps))
    if permutation.dense:
        words = (word for entry in chain(*permutation.mds) for word in (entry, entry * _PHI % P))
        pieces = (word >> shift & 0xFFFF for word in words for shift in (0, 16, 32, 48))
        text += constant_array("int", "DENSE_PIECES", pieces)
    return text


@cache
def _program(sponge: Sponge, narrow: bool, fast_fp64: bool) -> Program:
    permutation = sponge.permutation()
    defines: dict[str, int] = {
        "THREADS": _NARROW_STATES * WIDTH if narrow else _THREADS,
        "RESIDENT": _RESIDENT_GROUPS,
        "LIMBS_IN_DOUBLES": fast_fp64,
        "RATE_START": sponge.rate_start,
        "TAG_SLOT": sponge.tag_slot,
        "DIGEST_START": sponge.digest_start,
        "ADDS": sponge.adds,
        "POSEIDON2": not isinstance(permutation, Rescue),
    }
    if isinstance(permutation, Rescue):
        defines["STEPS"] = len(permutation.steps)
        defines["DENSE"] = permutation.dense
        defines["HAS_CUBIC"] = any(step.power is Power.CUBIC for step in permutation.steps)
    path = "hashes/kernels/narrow.cu" if narrow else "hashes/kernels/sponge.cu"
    return Program(path, defines, _tables(permutation))


def _narrow_table(rescue: Rescue) -> NDArray[np.uint64]:
    scale = MONTGOMERY_R if rescue.dense else 1
    matrix = [entry * scale % P for entry in chain(*rescue.mds)]
    return np.array([*matrix, *chain(*(step.constants for step in rescue.steps))], np.uint64)


def narrow_limit(gpu: Gpu) -> int:
    """The largest batch of Rescue messages that takes narrow.cu."""
    return _NARROW_LIMIT * gpu.multiprocessors


def permute(gpu: Gpu, sponge: Sponge, source: Array, target: Array) -> None:
    program, count = _program(sponge, False, gpu.target.fast_fp64), len(source)
    gpu.launch(program, "permute", groups_for(count, _THREADS), _THREADS, source, target, count)


def absorb(gpu: Gpu, sponge: Sponge, batch: Batch, target: Array) -> None:
    permutation = sponge.permutation()
    arguments = batch.layout(sponge), batch.data, batch.spans, batch.states, target
    if isinstance(permutation, Rescue) and batch.count <= narrow_limit(gpu):
        program = _program(sponge, True, gpu.target.fast_fp64)
        groups, threads = groups_for(batch.count, _NARROW_STATES), _NARROW_STATES * WIDTH
        if threads <= gpu.group_limit(program, "absorb"):
            table = gpu.table(permutation, lambda: _narrow_table(permutation))
            gpu.launch(program, "absorb", groups, threads, *arguments, table)
            return
    program = _program(sponge, False, gpu.target.fast_fp64)
    gpu.launch(program, "absorb", groups_for(batch.count, _THREADS), _THREADS, *arguments)


def lay_out_with_int(
    gpu: Gpu, sponge: Sponge, digests: Array, values: Array, count: int
) -> tuple[Array, Array]:
    """The messages and spans of `merge_with_int`. A lone digest or value serves every message."""
    messages, spans = gpu.empty((count, 6), np.uint64), gpu.empty((count, 4), np.uint64)
    gpu.launch(
        *(_WITH_INT, "lay_out", groups_for(count, 256), 256),
        *(digests, 4 * (len(digests) > 1), values, int(len(values) > 1), count),
        *(sponge.element_tag(5), sponge.element_tag(6), messages, spans),
    )
    return messages, spans
