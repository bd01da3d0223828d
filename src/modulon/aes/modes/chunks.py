"""Brings messages to an engine from wherever they live, a chunk at a time if they must travel."""

from collections import deque
from collections.abc import Callable
from typing import Any

from modulon.aes.backends.cpu import CpuEngine
from modulon.aes.backends.gpu import GpuEngine, counters_after
from modulon.aes.backends.protocol import Absorb, Action, Bytes, Chain, Engine, advance
from modulon.aes.backends.python import PythonEngine
from modulon.aes.key import Key
from modulon.aes.reference import BLOCK
from modulon.device import arrays, registry
from modulon.device.array_types import Array, DeviceArray
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.device.streaming import CHUNK_BYTES, LANES, is_ready, map_rows

Work = Callable[[Any, Any, slice, int], None]
"""Takes target rows, source rows, which messages they are, and the byte at which they begin."""


def engine_for(key: Key, device: Device, bitsliced: bool, secret_counters: bool = False) -> Engine:
    if isinstance(device, Gpu):
        return GpuEngine(device, CpuEngine(key, registry.host(), secret_counters), bitsliced)
    kind = CpuEngine if device.kind == "cpu" else PythonEngine
    return kind(key, device, secret_counters)


def _stays(device: Device, target: Array, source: Array) -> bool:
    return is_ready(source, device) and is_ready(target, device)


def by_messages(device: Device, target: Array, source: Array, work: Work) -> None:
    """Run `work` on whole messages."""

    def compute(rows: Any, result: Any, first: int) -> None:
        work(result, rows, slice(first, first + len(rows)), 0)

    if source.size == 0:
        return
    if _stays(device, target, source):
        compute(source, target, 0)
    else:
        map_rows(device, compute, source, target)


def by_pieces(device: Device, target: Array, source: Array, work: Work) -> None:
    """Run `work` on whole messages, or on each long one alone, cut at multiples of CHUNK_BYTES.

    A target with no columns stands for work that has no output.
    """
    rows, length = source.shape
    if length <= CHUNK_BYTES or (rows == 1 and _stays(device, target, source)):
        by_messages(device, target, source, work)
        return
    for row in range(rows):

        def compute(piece: Any, result: Any, start: int, row: int = row) -> None:
            work(result.reshape(1, -1), piece.reshape(1, -1), slice(row, row + 1), start)

        column = target[row].reshape(length, target.shape[1] // length)
        map_rows(device, compute, source[row].reshape(length, 1), column, multiple=CHUNK_BYTES)


def ecb(engine: Engine, target: Array, source: Array, inverse: bool) -> None:
    def work(result: Any, piece: Any, rows: slice, start: int) -> None:
        engine.ecb(result, piece, inverse)

    by_pieces(engine.device, target.reshape(1, target.size), source.reshape(1, source.size), work)


def ctr(
    engine: Engine, target: Array, source: Array, counters: Array, offset: int, narrow: bool = False
) -> None:
    """Each message begins `offset` bytes into the keystream of its counter."""

    def work(result: Any, piece: Any, rows: slice, start: int) -> None:
        n_blocks, skip = divmod(offset + start, BLOCK)
        first = counters[rows]
        if isinstance(first, DeviceArray) and 0 < n_blocks < 2**64:
            first = counters_after(first, n_blocks, narrow)
        elif n_blocks:
            first = advance(arrays.move(first, None), n_blocks, narrow)
        engine.ctr(result, piece, first, skip, narrow)

    by_pieces(engine.device, target, source, work)


def chained(
    engine: Engine, target: Array, source: Array, ivs: Array, chain: Chain, decrypt: bool
) -> None:
    if chain is Chain.OFB or not decrypt:

        def walk(result: Any, messages: Any, rows: slice, start: int) -> None:
            engine.serial(result, messages, ivs[rows], chain)

        by_messages(engine.device, target, source, walk)
        return
    # Work in place overwrites the block before each cut, so those are read first.
    stays = _stays(engine.device, target, source)
    before_cut = {
        (row, cut): arrays.move(source[row][cut - BLOCK : cut], None).reshape(1, BLOCK).copy()
        for cut in (() if stays else range(CHUNK_BYTES, source.shape[1], CHUNK_BYTES))
        for row in range(len(source))
    }

    def work(result: Any, piece: Any, rows: slice, start: int) -> None:
        engine.unchain(result, piece, before_cut[rows.start, start] if start else ivs[rows], chain)

    by_pieces(engine.device, target, source, work)


def xts(
    engine: Engine, target: Array, source: Array, tweak_key: Key, tweaks: Array | int, inverse: bool
) -> None:
    def work(result: Any, units: Any, rows: slice, start: int) -> None:
        own = tweaks + rows.start if isinstance(tweaks, int) else tweaks[rows]
        engine.xts(result, units, tweak_key, own, inverse)

    by_messages(engine.device, target, source, work)


def gcm(
    engine: Engine,
    target: Array | None,
    source: Array,
    counters: Bytes,
    action: Action,
    states: Bytes,
) -> None:
    """Run CTR from `counters` unless there is no target, and extend `states` by the ciphertext."""
    pending: deque[tuple[Absorb, slice]] = deque()

    def absorb_down_to(count: int) -> None:
        while len(pending) > count:
            absorb, rows = pending.popleft()
            absorb(states[rows])

    def work(result: Any, piece: Any, rows: slice, start: int) -> None:
        first = advance(counters[rows], start // BLOCK, True) if start else counters[rows]
        pending.append((engine.gcm(result, piece, first, action), rows))
        absorb_down_to(LANES)  # a younger chunk may still be on the card, and would be waited for

    if target is None:
        target = arrays.empty(arrays.home_of(source), (len(source), 0), source.dtype)
    by_pieces(engine.device, target, source, work)
    absorb_down_to(0)
