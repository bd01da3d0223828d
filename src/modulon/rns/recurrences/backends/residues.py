"""Takes walks modulo enough primes, and finds their integers by the CRT.

It runs on any GPU, and spreads even one walk over all of it. Coefficients are inputs of the kernel,
so one program serves all steps of the same shape.
"""

import functools
import math

import numpy as np

from modulon.bigint import limbs
from modulon.device import memory
from modulon.device.array_types import DeviceArray
from modulon.device.program import Program, Target
from modulon.rns import crt, moduli
from modulon.rns.backends import gpu_crt, gpu_walks
from modulon.rns.backends.protocol import Batch
from modulon.rns.moduli import Moduli
from modulon.rns.programs.circuit import Circuit, Recurrence
from modulon.rns.recurrences.backends.bounds import StepBounds
from modulon.rns.recurrences.walks import Walks

_ONE = -1  # In place of a polynomial's length, this marks the constant 1.
_LAUNCH_PRODUCTS = 1 << 39  # These take some 0.2 s. Ctrl-C acts only between launches.

_PROGRAM = Program("rns/recurrences/kernels/residues.cu", {"THREADS": 128})


def programs(target: Target) -> list[Program]:
    return [_PROGRAM]


def basis_for(bits: int) -> Moduli:
    return moduli.standard(moduli.rounded_prime_count(bits))


def products(walks: Walks, depth: int, steps: StepBounds, bits: int) -> DeviceArray:
    """Give the results, which have at most `bits` bits, as [walk][r][c][word]."""
    gpu, (n_rows, size, n_columns), basis = walks.steps.device, walks.shape, basis_for(bits)
    results = gpu.empty((len(walks), n_rows, n_columns, basis.n_limbs), np.uint32)

    def work(run: slice) -> None:
        residues = _with_rows(walks[run], basis, walked_columns(walks[run], depth, steps, basis))
        target = results[run].reshape(-1, basis.n_limbs)
        crt.decode_limbs(gpu, basis, residues, True, target, gpu.zeros(1, np.uint32))

    n_residues = len(basis) * (n_rows * size + (n_rows + size) * n_columns)
    affordable = _LAUNCH_PRODUCTS // (len(basis) * max(depth, 1) * size**2 * n_columns)
    memory.fill_in_runs(gpu, len(walks), 4 * n_residues, work, max(affordable, 1))
    return results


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


def _with_rows(walks: Walks, basis: Moduli, columns: DeviceArray) -> DeviceArray:
    """Multiply the result of `walked_columns` by the rows, in residues."""
    gpu, count, (n_rows, size, n_columns) = walks.steps.device, len(walks), walks.shape
    rows = gpu.empty((len(basis), count * n_rows * size), np.uint32)
    integers = limbs.Limbs(walks.rows.reshape(-1, walks.rows.shape[3]))
    gpu_crt.encode(basis, integers, rows, rows.shape[1])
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
