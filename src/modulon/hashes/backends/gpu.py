"""The hashers on a GPU: a program is specialised for each sponge, and launched."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from modulon.device.array_types import Array
from modulon.device.gpu import Gpu
from modulon.device.program import Program, Target, constant_array
from modulon.field.goldilocks import MONTGOMERY_R, P
from modulon.hashes.backends.protocol import Batch
from modulon.hashes.constants import DIGEST, POSEIDON2_EXTERNAL, WIDTH
from modulon.hashes.permutations import Permutation, Poseidon2, Power, Rescue
from modulon.hashes.sponges import SPONGES, Sponge

_THREADS = 128
_MIN_GROUPS = 5  # 96 registers a thread: the fastest of 4 to 8 groups on Hopper
# In rescue_per_element.cu, a group has a thread for each element of this many states.
_GROUP_STATES = 8
# Up to this many messages a multiprocessor, a thread for each element is the faster (H100).
_PER_ELEMENT_LIMIT = 128
_PHI = 2**32  # phi, as in goldilocks.cuh: p = phi^2 - phi + 1
_WITH_INT = Program("hashes/kernels/merge_with_int.cu", {"THREADS": 256})


def programs(target: Target) -> list[Program]:
    found = (
        _program(sponge, per_element, target.fast_fp64)
        for sponge in SPONGES.values()
        for per_element in (False, True)
        if isinstance(sponge.permutation(), Rescue) or not per_element
    )
    return [_WITH_INT, *{program.key: program for program in found}.values()]


def _constant_limbs(words: Iterable[int]) -> str:
    """Write each constant as two limbs, with 64 (phi + 1, phi - 2) added, which stands for zero."""
    pairs = ((w % _PHI + 64 * (_PHI + 1), w // _PHI + 64 * (_PHI - 2)) for w in words)
    return constant_array("u64", "ROUND_CONSTANTS", chain(*pairs))


def _sbox_addends(rounds: Poseidon2) -> str:
    """Write, for each full round, what the linear layer turns into the next round's constants."""
    from flint import nmod_mat

    zeros = (0,) * WIDTH
    following = nmod_mat([*rounds.initial[1:], zeros, *rounds.terminal[1:], zeros], P)
    early = following * nmod_mat(POSEIDON2_EXTERNAL, P).inv().transpose()
    words = ((int(word) - 2 * _PHI**2) % P for word in early.entries())
    return constant_array("u64", "SBOX_ADDENDS", words)


def _tables(permutation: Permutation) -> str:
    """Write the permutation's constants as the text of generated.cuh."""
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
def _program(sponge: Sponge, per_element: bool, fast_fp64: bool) -> Program:
    permutation = sponge.permutation()
    defines: dict[str, int] = {
        "THREADS": _GROUP_STATES * WIDTH if per_element else _THREADS,
        "MIN_GROUPS": _MIN_GROUPS,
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
    path = "hashes/kernels/rescue_per_element.cu" if per_element else "hashes/kernels/sponge.cu"
    return Program(path, defines, _tables(permutation))


def _per_element_table(rescue: Rescue) -> NDArray[np.uint64]:
    """Lay out the matrix, and then the constants of each step."""
    scale = MONTGOMERY_R if rescue.dense else 1
    matrix = [entry * scale % P for entry in chain(*rescue.mds)]
    return np.array([*matrix, *chain(*(step.constants for step in rescue.steps))], np.uint64)


def per_element_limit(gpu: Gpu) -> int:
    """Return the largest batch of Rescue messages that gets a thread for each element."""
    return _PER_ELEMENT_LIMIT * gpu.multiprocessors


@dataclass
class GpuBackend:
    device: Gpu

    def permute(self, sponge: Sponge, source: Array, target: Array) -> None:
        gpu, count = self.device, len(source)
        program = _program(sponge, False, gpu.target.fast_fp64)
        gpu.launch_each(program, "permute", count, source=source, target=target, count=count)

    def absorb(self, sponge: Sponge, batch: Batch, target: Array) -> None:
        gpu, permutation = self.device, sponge.permutation()
        inputs = {"data": batch.data, "spans": batch.spans, "states": batch.states}
        program, n_threads = _program(sponge, False, gpu.target.fast_fp64), batch.count
        if isinstance(permutation, Rescue) and batch.count <= per_element_limit(gpu):
            per_element = _program(sponge, True, gpu.target.fast_fp64)
            if gpu.group_limit(per_element, "absorb") >= _GROUP_STATES * WIDTH:
                program, n_threads = per_element, batch.count * WIDTH
                inputs["table"] = gpu.table(permutation, lambda: _per_element_table(permutation))
        layout = batch.layout(sponge)
        gpu.launch_each(
            program, "absorb", n_threads, record=True, layout=layout, target=target, **inputs
        )

    def messages_with_int(self, sponge: Sponge, digests: Array, values: Array, count: int) -> Batch:
        gpu = self.device
        messages = gpu.empty((count, DIGEST + 2), np.uint64)
        spans = gpu.empty((count, 4), np.uint64)
        gpu.launch_each(
            _WITH_INT,
            "lay_out",
            count,
            digests=digests,
            digest_stride=DIGEST * (len(digests) > 1),
            values=values,
            value_stride=int(len(values) > 1),
            count=count,
            short_tag=sponge.element_tag(DIGEST + 1),
            long_tag=sponge.element_tag(DIGEST + 2),
            messages=messages,
            spans=spans,
        )
        return Batch(messages, count, DIGEST + 2, spans=spans)
