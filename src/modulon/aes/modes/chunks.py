"""Running a mode on messages wherever they live, a chunk at a time if they must be copied."""

from collections import deque
from collections.abc import Callable
from typing import TypeAlias

from modulon.aes.backends import backend_for
from modulon.aes.backends.key import Bytes, Key
from modulon.aes.backends.protocol import Absorb, Action, Counters, Job, Mode
from modulon.aes.reference import BLOCK
from modulon.device import arrays
from modulon.device.array_types import Array
from modulon.device.pipeline import CHUNK_BYTES, QUEUES
from modulon.device.streaming import is_ready, map_rows

Work: TypeAlias = Callable[[Job, slice, int], None]
"""A function of a chunk on its device, which messages it has, and the byte they begin at."""


def _needs_no_copy(job: Job) -> bool:
    return is_ready(job.source, job.device) and is_ready(job.target, job.device)


def _by_messages(job: Job, work: Work) -> None:
    """Run `work` on whole messages."""

    def compute(rows: Array, result: Array, first: int) -> None:
        work(job.on(result, rows), slice(first, first + len(rows)), 0)

    if job.source.size == 0:
        return
    if _needs_no_copy(job):
        work(job, slice(0, len(job.source)), 0)
    else:
        map_rows(job.device, compute, job.source, job.target)


def _by_pieces(job: Job, work: Work) -> None:
    """Run `work` on whole messages, or on each long one alone, cut at multiples of CHUNK_BYTES.

    A target with no columns stands for work that has no output.
    """
    rows, length = job.source.shape
    if length <= CHUNK_BYTES or (rows == 1 and _needs_no_copy(job)):
        _by_messages(job, work)
        return
    for row in range(rows):

        def compute(piece: Array, result: Array, start: int, row: int = row) -> None:
            work(job.on(result.reshape(1, -1), piece.reshape(1, -1)), slice(row, row + 1), start)

        source = job.source[row].reshape(length, 1)
        target = job.target[row].reshape(length, job.target.shape[1] // length)
        map_rows(job.device, compute, source, target, multiple=CHUNK_BYTES)


def ctr(job: Job, counters: Counters, offset: int) -> None:
    """XOR each message with the keystream of its counter, from byte `offset` on."""

    def work(chunk: Job, rows: slice, start: int) -> None:
        backend_for(job.device).ctr(chunk, counters.select(rows), offset + start)

    _by_pieces(job, work)


def blocks(job: Job, ivs: Array, mode: Mode, decrypt: bool) -> None:
    """Run ECB, which ignores `ivs`, or CBC, CFB or OFB."""
    backend, source = backend_for(job.device), job.source
    if mode is Mode.ECB:
        _by_pieces(job, lambda chunk, rows, start: backend.ecb(chunk, decrypt))
        return
    if mode is Mode.OFB or not decrypt:
        _by_messages(job, lambda chunk, rows, start: backend.encrypt_chains(chunk, ivs[rows], mode))
        return
    # Work in place overwrites the block before each cut, so those are read first.
    before_cut = {
        (row, cut): arrays.move(source[row][cut - BLOCK : cut], None).reshape(1, BLOCK).copy()
        for cut in (() if _needs_no_copy(job) else range(CHUNK_BYTES, source.shape[1], CHUNK_BYTES))
        for row in range(len(source))
    }

    def work(chunk: Job, rows: slice, start: int) -> None:
        backend.decrypt_chains(chunk, before_cut[rows.start, start] if start else ivs[rows], mode)

    _by_pieces(job, work)


def xts(job: Job, tweak_key: Key, tweaks: Array | int, inverse: bool) -> None:
    def work(chunk: Job, rows: slice, start: int) -> None:
        own = tweaks + rows.start if isinstance(tweaks, int) else tweaks[rows]
        backend_for(job.device).xts(chunk, tweak_key, own, inverse)

    _by_messages(job, work)


def gcm(job: Job, counters: Counters, action: Action, states: Bytes) -> None:
    """Run CTR from `counters` unless the action is to hash, and extend `states` by ciphertext."""
    pending: deque[tuple[Absorb, slice]] = deque()

    def absorb_down_to(count: int) -> None:
        while len(pending) > count:
            absorb, rows = pending.popleft()
            absorb(states[rows])

    def work(chunk: Job, rows: slice, start: int) -> None:
        first = counters.select(rows).after(start // BLOCK)
        pending.append((backend_for(job.device).gcm_pieces(chunk, first, action), rows))
        absorb_down_to(QUEUES)  # a later chunk may still be on the GPU, and would be waited for

    if action is Action.HASH:
        nothing = arrays.empty(arrays.home_of(job.source), (len(job.source), 0), job.source.dtype)
        job = job.on(nothing, job.source)
    _by_pieces(job, work)
    absorb_down_to(0)
