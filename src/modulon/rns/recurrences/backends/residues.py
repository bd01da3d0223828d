"""Walks modulo enough primes, then the CRT. It runs on any GPU, and spreads even one walk over it.

Coefficients are inputs of the kernel, so one program serves all steps of the same shape.
"""

import functools
import math

import numpy as np

from modulon.bigint import limbs
from modulon.device import memory, pieces
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import groups_for
from modulon.device.program import Program, Target
from modulon.rns import crt, moduli
from modulon.rns.backends import gpu_crt
from modulon.rns.moduli import Moduli
from modulon.rns.programs import machine
from modulon.rns.programs.circuit import Circuit, Recurrence
from modulon.rns.recurrences.backends.bounds import Envelope, side_by_side
from modulon.rns.recurrences.walks import Walks

_THREADS = 128
_ONE = -1
_LAUNCH_PRODUCTS = 1 << 39  # Some 0.2 s, after which Ctrl-C is heard.

_PROGRAM = Program("rns/recurrences/kernels/residues.cu", {"THREADS": _THREADS})


def programs(target: Target) -> list[Program]:
    return [_PROGRAM]


def basis_for(bits: int) -> Moduli:
    return moduli.standard(moduli.roomy_count(bits))


def products(walks: Walks, depth: int, envelope: Envelope, bits: int) -> DeviceArray:
    """[walk][r][c][limb], for results of at most `bits` bits."""
    gpu, (n_rows, size, n_columns), basis = walks.gpu, walks.shape, basis_for(bits)
    results = gpu.empty((len(walks), n_rows, n_columns, basis.n_limbs), np.uint32)

    def work(run: slice) -> None:
        residues = _with_rows(walks[run], basis, walked_columns(walks[run], depth, envelope, basis))
        target = results[run].reshape(-1, basis.n_limbs)
        crt.decode_limbs(gpu, basis, residues, True, target, pieces.zeros(gpu, 1))

    n_residues = len(basis) * (n_rows * size + (n_rows + size) * n_columns)
    affordable = _LAUNCH_PRODUCTS // (len(basis) * max(depth, 1) * size**2 * n_columns)
    memory.fill_in_runs(gpu, len(walks), 4 * n_residues, work, max(affordable, 1))
    return results


def walked_columns(walks: Walks, depth: int, envelope: Envelope, basis: Moduli) -> DeviceArray:
    """The steps times the columns, as [prime][walk][m][c] with the last three axes joined."""
    gpu, (_, size, n_columns) = walks.gpu, walks.shape
    own = side_by_side(walks.starts.reshape(-1, 1, 1), walks.columns, walks.steps)
    last_step = limbs.from_ints([depth - 1]).to(gpu)
    batch = machine.Batch(gpu, len(walks), limbs.Limbs(own.reshape(-1, own.shape[2])), last_step)
    entries = zip(envelope.magnitudes, envelope.ones, strict=True)
    lengths = tuple(_ONE if is_one else len(entry) for entry, is_one in entries)
    code = _recurrence(lengths, walks.steps.shape[3], n_columns, depth)
    residues = gpu.empty((len(basis), len(walks) * size * n_columns), np.uint32)
    machine.walk(batch, code, basis, depth, (0, 0), residues, residues.shape[1], None)
    return residues


def _with_rows(walks: Walks, basis: Moduli, columns: DeviceArray) -> DeviceArray:
    gpu, count, (n_rows, size, n_columns) = walks.gpu, len(walks), walks.shape
    rows = gpu.empty((len(basis), count * n_rows * size), np.uint32)
    integers = limbs.Limbs(walks.rows.reshape(-1, walks.rows.shape[3]))
    gpu_crt.encode(basis, integers, rows, rows.shape[1])
    results = gpu.empty((len(basis), count * n_rows * n_columns), np.uint32)
    arguments = basis.on(gpu, "montgomery"), len(basis), count, *walks.shape, rows, columns, results
    gpu.launch(_PROGRAM, "apply_rows", groups_for(results.size, _THREADS), _THREADS, *arguments)
    return results


@functools.lru_cache(maxsize=256)
def _recurrence(lengths: tuple[int, ...], stride: int, n_columns: int, depth: int) -> Recurrence:
    """The columns meet the last step first, so n runs down from start + depth - 1.

    An entry has `stride` inputs, of which `lengths` says how many to read, or that it is `_ONE`.
    """
    size = math.isqrt(len(lengths))
    circuit = Circuit(n_own=1 + size * n_columns + len(lengths) * stride, n_shared=1)
    start, *inputs = circuit.own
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
