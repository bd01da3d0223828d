"""Running a mode on messages wherever they live, a chunk at a time if they must be copied."""

from collections import deque
from collections.abc import Callable
from typing import TypeAlias

from modulon.aes.backends import backend_for
from modulon.aes.backends.key import Bytes, Key
from modulon.aes.backends.protocol import Absorb, Action, Chain, Counters
from modulon.aes.reference import BLOCK
from modulon.device import arrays
from modulon.device.array_types import Array
from modulon.device.base import Device
from modulon.device.streaming import CHUNK_BYTES, QUEUES, is_ready, map_rows

Work: TypeAlias = Callable[[Array, Array, slice, int], None]
"""A function of target rows, source rows, which messages they are, and the byte they begin at."""


def _stays(device: Device, target: Array, source: Array) -> bool:
    return is_ready(source, device) and is_ready(target, device)


def _by_messages(device: Device, target: Array, source: Array, work: Work) -> None:
    """Run `work` on whole messages."""

    def compute(rows: Array, result: Array, first: int) -> None:
        work(result, rows, slice(first, first + len(rows)), 0)

    if source.size == 0:
        return
    if _stays(device, target, source):
        compute(source, target, 0)
    else:
        map_rows(device, compute, source, target)


def _by_pieces(device: Device, target: Array, source: Array, work: Work) -> None:
    """Run `work` on whole messages, or on each long one alone, cut at multiples of CHUNK_BYTES.

    A target with no columns stands for work that has no output.
    """
    rows, length = source.shape
    if length <= CHUNK_BYTES or (rows == 1 and _stays(device, target, source)):
        _by_messages(device, target, source, work)
        return
    for row in range(rows):

        def compute(piece: Array, result: Array, start: int, row: int = row) -> None:
            work(result.reshape(1, -1), piece.reshape(1, -1), slice(row, row + 1), start)

        column = target[row].reshape(length, target.shape[1] // length)
        map_rows(device, compute, source[row].reshape(length, 1), column, multiple=CHUNK_BYTES)


def one_row(flat: Array) -> Array:
    return flat.reshape(1, flat.size)


def ecb(device: Device, key: Key, target: Array, source: Array, inverse: bool) -> None:
    def work(result: Array, piece: Array, rows: slice, start: int) -> None:
        backend_for(device).ecb(key, result, piece, inverse)

    _by_pieces(device, one_row(target), one_row(source), work)


def ctr(
    device: Device, key: Key, target: Array, source: Array, counters: Counters, offset: int
) -> None:
    """XOR each message with the keystream of its counter, from byte `offset` on."""

    def work(result: Array, piece: Array, rows: slice, start: int) -> None:
        backend_for(device).ctr(key, result, piece, counters.select(rows), offset + start)

    _by_pieces(device, target, source, work)


def chained(
    device: Device, key: Key, target: Array, source: Array, ivs: Array, chain: Chain, decrypt: bool
) -> None:
    backend = backend_for(device)
    if chain is Chain.OFB or not decrypt:

        def serial(result: Array, messages: Array, rows: slice, start: int) -> None:
            backend.encrypt_chains(key, result, messages, ivs[rows], chain)

        _by_messages(device, target, source, serial)
        return
    # Work in place overwrites the block before each cut, so those are read first.
    stays = _stays(device, target, source)
    before_cut = {
        (row, cut): arrays.move(source[row][cut - BLOCK : cut], None).reshape(1, BLOCK).copy()
        for cut in (() if stays else range(CHUNK_BYTES, source.shape[1], CHUNK_BYTES))
        for row in range(len(source))
    }

    def work(result: Array, piece: Array, rows: slice, start: int) -> None:
        own_ivs = before_cut[rows.start, start] if start else ivs[rows]
        backend.decrypt_chains(key, result, piece, own_ivs, chain)

    _by_pieces(device, target, source, work)


def xts(
    device: Device,
    keys: tuple[Key, Key],
    target: Array,
    source: Array,
    tweaks: Array | int,
    inverse: bool,
) -> None:
    def work(result: Array, units: Array, rows: slice, start: int) -> None:
        own = tweaks + rows.start if isinstance(tweaks, int) else tweaks[rows]
        backend_for(device).xts(keys, result, units, own, inverse)

    _by_messages(device, target, source, work)


def gcm(
    device: Device,
    key: Key,
    target: Array | None,
    source: Array,
    counters: Counters,
    action: Action,
    states: Bytes,
) -> None:
    """Run CTR from `counters` unless there is no target, and extend `states` by the ciphertext."""
    pending: deque[tuple[Absorb, slice]] = deque()

    def absorb_down_to(count: int) -> None:
        while len(pending) > count:
            absorb, rows = pending.popleft()
            absorb(states[rows])

    def work(result: Array, piece: Array, rows: slice, start: int) -> None:
        first = counters.select(rows).after(start // BLOCK)
        pending.append((backend_for(device).gcm_pieces(key, result, piece, first, action), rows))
        absorb_down_to(QUEUES)  # a later chunk may still be on the GPU, and would be waited for

    if target is None:
        target = arrays.empty(arrays.home_of(source), (len(source), 0), source.dtype)
    _by_pieces(device, target, source, work)
    absorb_down_to(0)
