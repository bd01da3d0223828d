"""Takes walks modulo enough primes, and finds their integers by the CRT.

It runs on any GPU, and spreads even one walk over all of it. A small step is a circuit whose inputs
are its coefficients, so one program serves all steps of the same shape. Large steps are evaluated
exactly and then reduced, by programs that serve every shape.
"""

import functools
import math

import numpy as np

from modulon.bigint import limbs
from modulon.device import memory
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import groups_for
from modulon.device.program import Program, Target
from modulon.rns import crt, moduli
from modulon.rns.backends import gpu_crt, gpu_walks
from modulon.rns.backends.protocol import Batch
from modulon.rns.moduli import Moduli
from modulon.rns.programs.circuit import Circuit, Recurrence
from modulon.rns.recurrences.backends import block_products
from modulon.rns.recurrences.backends.bounds import StepBounds
from modulon.rns.recurrences.walks import Walks

_ONE = -1  # In place of a polynomial's length, this marks the constant 1.
_LAUNCH_PRODUCTS = 1 << 39  # These take some 0.2 s. Ctrl-C acts only between launches.
_STEP_BYTES = 1 << 17  # A walk's evaluated steps take at most this much at a time.
# A circuit keeps a word for each coefficient. NVRTC takes 3 s for 144 of them, and 11 s for 275.
_MAX_CIRCUIT_COEFFICIENTS = 40

_PROGRAM = Program("rns/recurrences/kernels/residues.cu", {"THREADS": 128})


def programs(target: Target) -> list[Program]:
    return [_PROGRAM]


def basis_for(bits: int) -> Moduli:
    return moduli.standard(moduli.rounded_prime_count(bits))


def has_large_steps(walks: Walks) -> bool:
    """Say whether the steps have too many coefficients for a program of their own shape."""
    return math.prod(walks.steps.shape[1:4]) > _MAX_CIRCUIT_COEFFICIENTS


def products(walks: Walks, depth: int, steps: StepBounds, bits: int) -> DeviceArray:
    """Give the results, which have at most `bits` bits, as [walk][r][c][word]."""
    gpu, (n_rows, size, n_columns), basis = walks.steps.device, walks.shape, basis_for(bits)
    results = gpu.empty((len(walks), n_rows, n_columns, basis.n_limbs), np.uint32)

    def work(run: slice) -> None:
        some = walks[run]
        rows = _encoded(some.rows, basis)
        if has_large_steps(walks):
            _walk_rows(some, depth, steps, basis, rows)
            columns = _encoded(some.columns, basis)
        else:
            columns = walked_columns(some, depth, steps, basis)
        residues = _rows_times_columns(some, basis, rows, columns)
        target = results[run].reshape(-1, basis.n_limbs)
        crt.decode_limbs(gpu, basis, residues, True, target, gpu.zeros(1, np.uint32))

    walk_bytes = 4 * len(basis) * (n_rows * size + (n_rows + size) * n_columns)
    if has_large_steps(walks):
        walk_bytes += _STEP_BYTES + 16 * len(basis) * size * groups_for(n_rows, 2)
    affordable = _LAUNCH_PRODUCTS // (len(basis) * max(depth, 1) * size**2 * n_columns)
    memory.fill_in_runs(gpu, len(walks), walk_bytes, work, max(affordable, 1))
    return results


def _walk_rows(
    walks: Walks, depth: int, steps: StepBounds, basis: Moduli, rows: DeviceArray
) -> None:
    """Multiply the residues of the rows by the steps, in place."""
    gpu, (n_rows, size, _) = walks.steps.device, walks.shape
    plan = block_products.longest_blocks(walks, steps, depth, in_blocks=False)
    n_quads = groups_for(max(steps.largest(depth)).bit_length() + 2, 128)
    n_threads = len(walks) * groups_for(n_rows, 2) * len(basis)
    scratch = gpu.empty((4 * size, n_threads), np.uint32)
    affordable = _LAUNCH_PRODUCTS // (n_threads * size**2 * (4 * n_quads + 4))
    n_steps = max(min(affordable, _STEP_BYTES // plan.nbytes), 1)
    for first in range(0, depth, n_steps):
        gpu.wait()
        matrices = block_products.of_steps(walks, plan, first, min(first + n_steps, depth))
        gpu.launch_each(
            _PROGRAM,
            "multiply_rows",
            n_threads,
            moduli=basis.on(gpu, "montgomery"),
            n_primes=len(basis),
            n_walks=len(walks),
            n_rows=n_rows,
            size=size,
            matrices=matrices,
            n_matrices=matrices.shape[1],
            entry_quads=matrices.shape[4] // 4,
            n_quads=n_quads,
            rows=rows,
            scratch=scratch,
        )


def walked_columns(walks: Walks, depth: int, steps: StepBounds, basis: Moduli) -> DeviceArray:
    """Give the steps times the columns, as [prime][walk][m][c] with the last three axes joined."""
    gpu, (_, size, n_columns) = walks.steps.device, walks.shape
    inputs = _side_by_side(walks.starts.reshape(-1, 1, 1), walks.columns, walks.steps)
    last_step = limbs.from_ints([depth - 1]).to(gpu)
    batch = Batch(len(walks), limbs.Limbs(inputs.reshape(-1, inputs.shape[2])), last_step)
    entries = zip(steps.magnitudes, steps.ones, strict=True)
    lengths = tuple(_ONE if is_one else len(entry) for entry, is_one in entries)
    code = _recurrence(lengths, walks.steps.shape[3], n_columns, depth)
    residues = gpu.empty((len(basis), len(walks) * size * n_columns), np.uint32)
    gpu_walks.run_code(batch, code, basis, depth, (0, 0), residues, residues.shape[1], None)
    return residues


def _side_by_side(*arrays: DeviceArray) -> DeviceArray:
    """Join each walk's integers from all these arrays, as [walk][integer][word] of one width."""
    gpu, count = arrays[0].device, len(arrays[0])
    width = max(array.shape[-1] for array in arrays)
    lengths = [math.prod(array.shape[1:-1]) for array in arrays]
    joined = gpu.empty((count, sum(lengths), width), np.uint32)
    target = joined.reshape(-1)
    for array, length in zip(arrays, lengths, strict=True):
        gpu.launch_each(
            _PROGRAM,
            "sign_extend",
            count * length * width,
            record=False,
            n_walks=count,
            source=array,
            n_items=length,
            n_words=array.shape[-1],
            target=target,
            target_words=width,
            stride=sum(lengths) * width,
        )
        target = target[length * width :]
    return joined


def _encoded(matrices: DeviceArray, basis: Moduli) -> DeviceArray:
    """Give the residues of the rows or the columns, as [prime][walk, row and column]."""
    integers = matrices.reshape(-1, matrices.shape[3])
    residues = matrices.device.empty((len(basis), len(integers)), np.uint32)
    gpu_crt.encode(basis, limbs.Limbs(integers), residues, len(integers))
    return residues


def _rows_times_columns(
    walks: Walks, basis: Moduli, rows: DeviceArray, columns: DeviceArray
) -> DeviceArray:
    gpu, count, (n_rows, size, n_columns) = walks.steps.device, len(walks), walks.shape
    results = gpu.empty((len(basis), count * n_rows * n_columns), np.uint32)
    gpu.launch_each(
        _PROGRAM,
        "apply_rows",
        results.size,
        moduli=basis.on(gpu, "montgomery"),
        n_primes=len(basis),
        n_walks=count,
        n_rows=n_rows,
        size=size,
        n_columns=n_columns,
        rows=rows,
        columns=columns,
        results=results,
    )
    return results


@functools.lru_cache(maxsize=256)
def _recurrence(lengths: tuple[int, ...], stride: int, n_columns: int, depth: int) -> Recurrence:
    """Compile the steps of one shape. The columns meet the last step first, so n runs down.

    A walk's inputs are its start, its columns and its coefficients; the shared one is depth - 1.
    An entry has `stride` inputs, of which `lengths` says how many to read, or that it is `_ONE`.
    """
    size = math.isqrt(len(lengths))
    circuit = Circuit(n_per_walk=1 + size * n_columns + len(lengths) * stride, n_shared=1)
    start, *inputs = circuit.per_walk
    initial, coefficients = inputs[: size * n_columns], inputs[size * n_columns :]
    n = circuit.variable(start + circuit.shared[0], -circuit.one)
    entries = []
    for index, length in enumerate(lengths):
        value = circuit.one if length == _ONE else circuit.zero
        for k in reversed(range(length)):
            value = value * n + coefficients[index * stride + k]
        entries.append(value)
    entries = circuit.tabulate(entries, depth)
    states = [circuit.state(value) for value in initial]
    for index, state in enumerate(states):
        i, j = divmod(index, n_columns)
        circuit.step[state] = circuit.dot(entries[i * size : (i + 1) * size], states[j::n_columns])
    return circuit.finish(states)
