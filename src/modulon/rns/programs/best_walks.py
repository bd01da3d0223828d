"""The best of more walks than memory holds, on any number of GPUs and ranks."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from modulon.arguments import whole_number
from modulon.bigint import limbs
from modulon.device import arrays, registry
from modulon.device.array_types import ArrayLike, HostArray, on_host
from modulon.device.arrays import Call
from modulon.device.base import Device
from modulon.errors import InputError, InputTypeError
from modulon.parallel.executor import Executor
from modulon.parallel.mpi_executor import MpiExecutor
from modulon.parallel.placement import DeviceNames
from modulon.parallel.workers import Worker
from modulon.rns.backends import backend_for
from modulon.rns.basis import Basis
from modulon.rns.programs import bytecode
from modulon.rns.programs.bytecode import Program
from modulon.rns.programs.walks import Walks, walk
from modulon.rns.ranking import top_k

if TYPE_CHECKING:
    from mpi4py.MPI import Comm

Ranked = tuple[NDArray[np.int64], NDArray[np.float64]]

_BATCH_BYTES = 256 << 20


def walk_top_k(
    program: Program,
    shifts: ArrayLike,
    direction: ArrayLike,
    depth: int,
    k: int,
    *,
    score: Callable[[Walks], ArrayLike] | None = None,
    largest: bool = False,
    basis: Basis | None = None,
    snapshots: Sequence[int] | None = None,
    device: DeviceNames = None,
    comm: "Comm | None" = None,
) -> Ranked:
    """Walk from every shift, a batch at a time, and keep only the best `k`.

    Parameters
    ----------
    program, shifts, direction, depth, basis, snapshots
        These are as for `walk`.
    k : int
        How many walks to keep.
    score : callable, optional
        It takes the `Walks` of a batch, whose arrays are on their device, and gives a float for
        each. The default is ``walks.log_norms[1]``. A dead walk scores NaN, and ranks last.
    largest : bool
        Whether larger scores are better.
    device : str or list of str, optional
        Where to work: one device, several, or ``"cuda:all"``. The default is where the shifts are.
    comm : mpi4py communicator, optional
        All its ranks make the same call with the same shifts, and each gets the same result.

    Returns
    -------
    indices : numpy.ndarray of int64, shape (min(k, B),)
        The rows of `shifts` whose walks are best, best first. Ties go to the lower index.
    scores : numpy.ndarray of float64, shape (min(k, B),)
        The scores of those walks.

    Raises
    ------
    ValueError
        If `walk` would raise it, or `score` does not give one number for each walk.

    Examples
    --------
    >>> from sympy import Matrix, Symbol
    >>> from modulon.rns import compile_matrix
    >>> program = compile_matrix(Matrix([[0, 1], [1, Symbol("n")]]), [Symbol("n")])
    >>> walk_top_k(program, [[9], [2], [30], [5]], [1], 10, k=2)[0].tolist()
    [1, 3]
    """
    with Executor() if comm is None else MpiExecutor(comm) as executor:
        k = whole_number(k, "k", 0)
        if score is not None and not callable(score):
            raise InputTypeError(f"score must be a function, not {type(score).__name__}")
        with Call(shifts, None) as call:
            starts = _read_to_host(call, shifts, "shifts")
            step = _read_to_host(call, direction, "direction")
            wanted = call.device if device is None else device
            devices = executor.devices(wanted, worth_a_gpu=True, needs_fp64=True)
        # This checks the arguments, and sizes one basis for all: its bound covers a box of shifts.
        is_table = starts.shape[1:] == (getattr(program, "dim", None),) and len(starts)
        corners = np.stack([starts.min(axis=0), starts.max(axis=0)]) if is_table else starts
        walk_from = partial(walk, program, direction=step, depth=depth, snapshots=snapshots)
        host = registry.host_for(devices[0])
        common = walk_from(corners, basis=basis, device=host).basis
        job = bytecode.disassemble(program), depth, k, largest, str(snapshots)
        executor.require_same(
            lambda: _fingerprint(job, starts, step, np.array(common.primes)), "walks"
        )

        def worker(where: Device) -> Worker[None, Ranked]:
            def work(batch: range, _: None) -> Ranked:
                some = starts[batch.start : batch.stop]
                some = some if some.dtype == object else arrays.to_device(some, where)
                scores = _scores(walk_from(some, basis=common, device=where), score)
                chosen = top_k(scores, k, largest=largest, device=host)
                return batch.start + chosen, scores[chosen]

            most = max(1, _BATCH_BYTES // (4 * len(common) * program.m**2 + 64))
            least = min(most, 1 + backend_for(where).min_lanes // len(common))
            return Worker(work, where, (least, most))

        best: Ranked = np.empty(0, np.int64), np.empty(0)
        with closing(executor.map([*map(worker, devices)], range(len(starts)))) as results:
            for _, found in results:
                indices, scores = np.append(best[0], found[0]), np.append(best[1], found[1])
                # Batches come in order, so ties go to the lower index.
                kept = top_k(scores, k, largest=largest, device=host)
                best = indices[kept], scores[kept]
        return executor.broadcast(best)


def _read_to_host(call: Call, data: ArrayLike, name: str) -> HostArray:
    """Read integers to the host, as int64 if they fit."""
    integers = arrays.move(limbs.read_integers(call, data, name), None)
    return integers.astype(np.int64, copy=False) if limbs.bit_length(integers) < 64 else integers


def _scores(walks: Walks, score: Callable[[Walks], ArrayLike] | None) -> NDArray[np.float64]:
    alive = arrays.to_host(walks.alive)
    scores = np.asarray(arrays.to_host(score(walks) if score else walks.log_norms[1]))
    if (
        scores.shape != alive.shape
        or scores.dtype == bool
        or not np.can_cast(scores.dtype, float, "same_kind")
    ):
        raise InputError(
            f"score must give a number for each of {len(alive)} walks, "
            f"not {scores.dtype} of shape {scores.shape}"
        )
    return np.where(alive, scores.astype(np.float64), np.nan)


def _fingerprint(job: tuple[object, ...], *tables: HostArray) -> str:
    digest = hashlib.blake2b(repr(job).encode())
    for table in tables:
        digest.update(on_host(limbs.from_array(table).words).reshape(-1).data)
    return digest.hexdigest()
