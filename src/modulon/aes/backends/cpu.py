"""The ``cpu`` device: shares messages, or the pieces of a long one, among the threads."""

import numpy as np
from numpy.typing import NDArray

from modulon.aes.backends.protocol import Absorb, Action, Bytes, Chain, HostEngine, blocks_in
from modulon.aes.key import Key
from modulon.aes.reference import BLOCK
from modulon.device import cores, cpu
from modulon.device.array_types import Array, DeviceArray
from modulon.device.arrays import move

# About 40 microseconds with VAES, and 2 milliseconds bitsliced.
GRAIN_BYTES = 1 << 19
# A job this large would only flush the caches, so its results are written past them.
STREAMING_BYTES = 16 << 20
# Serial chains that a thread interleaves to hide the latency of an AES instruction.
_CHAINS = 8
# With VAES, this many threads come close to the memory's bandwidth.
_ENOUGH_THREADS = 8


def _rows_per_grain(length: int) -> int:
    """Each row also costs about as much as 256 bytes, in setting up."""
    return GRAIN_BYTES // (length + 256) + 1


def _pieces(message: Bytes) -> tuple[Bytes, Bytes]:
    """A lone row as rows of one grain, and a last row of at least one byte."""
    cut = (message.size - 1) // GRAIN_BYTES * GRAIN_BYTES
    return message[0, :cut].reshape(-1, GRAIN_BYTES), message[:, cut:]


def _with_gaps(rows: Bytes) -> Bytes:
    """The contiguous bytes from the start of the first row to the end of the last."""
    if rows.flags.c_contiguous:
        return rows
    span = (len(rows) - 1) * rows.strides[0] + rows.shape[1]
    return np.lib.stride_tricks.as_strided(rows, (span,), (1,))


class CpuEngine(HostEngine):
    def _by_rows(
        self, kernel: str, target: Bytes | None, source: Bytes, *more: object, record: bool = True
    ) -> None:
        rows, length = source.shape
        streaming = source.size + GRAIN_BYTES >= STREAMING_BYTES  # `_pieces` may have cut one off
        common = self.key.schedule, target, source, streaming, length
        cpu.launch(kernel, rows, *common, *more, grain=_rows_per_grain(length), record=record)

    def ecb(self, target: Bytes, source: Bytes, inverse: bool) -> None:
        arguments = self.key.schedule, target, source, source.size >= STREAMING_BYTES, inverse
        cpu.launch("aes.ecb", source.size, *arguments, grain=GRAIN_BYTES)

    def ctr(
        self, target: Bytes, source: Bytes | None, counters: Array, skip: int, narrow: bool
    ) -> None:
        data = self.key.schedule, target, source, target.size >= STREAMING_BYTES, target.shape[1]
        stream = move(counters, None), skip, narrow, self.secret_counters
        cpu.launch("aes.ctr", target.size, *data, *stream, grain=GRAIN_BYTES)

    def serial(self, target: Bytes, source: Bytes, ivs: Array, chain: Chain) -> None:
        rows, length = source.shape
        together = min(_CHAINS, -(-rows // cores.threads()))
        grain = -(-_rows_per_grain(length) // together) * together
        data, states = (self.key.schedule, target, source, length), move(ivs, None).copy()
        for first in range(0, length, GRAIN_BYTES):  # a long chain must not hold off Ctrl-C
            window = first, min(first + GRAIN_BYTES, length)
            cpu.launch("aes.encrypt_chains", rows, *data, *window, states, int(chain), grain=grain)
        states.fill(0)  # OFB's are keystream

    def unchain(self, target: Bytes, source: Bytes, ivs: Array, chain: Chain) -> None:
        first_ivs, cbc = move(ivs, None), chain is Chain.CBC
        if len(source) > 1 or source.size <= GRAIN_BYTES:
            self._by_rows("aes.decrypt_chains", target, source, first_ivs, cbc)
            return
        (body, tail), (body_target, tail_target) = _pieces(source), _pieces(target)
        piece_ivs = np.concatenate([first_ivs, body[:, -BLOCK:]])
        self._by_rows("aes.decrypt_chains", body_target, body, piece_ivs, cbc)
        self._by_rows("aes.decrypt_chains", tail_target, tail, piece_ivs[-1], cbc)

    def xts(
        self, target: Bytes, source: Bytes, tweak_key: Key, tweaks: Array | int, inverse: bool
    ) -> None:
        blocks = tweaks.to_bytes(BLOCK, "little") if isinstance(tweaks, int) else move(tweaks, None)
        numbered = isinstance(tweaks, int)
        self._by_rows("aes.xts", target, source, tweak_key.schedule, blocks, numbered, inverse)

    def gcm(self, target: Bytes, source: Bytes, counters: Bytes, action: Action) -> Absorb:
        hashing = action is Action.HASH
        jobs: list[tuple[Bytes, Bytes, Bytes]] = [(target, source, counters)]
        if len(source) == 1 and source.size > GRAIN_BYTES:
            sources = _pieces(source)
            starts = np.repeat(counters, len(sources[0]) + 1, axis=0)
            steps = np.arange(len(starts), dtype=np.uint32) * np.uint32(GRAIN_BYTES // BLOCK)
            starts.view(">u4")[:, 3] += steps
            targets = sources if hashing else _pieces(target)
            jobs = list(zip(targets, sources, (starts, starts[-1:]), strict=True))
        runs = []
        for result, rows, first_counters in jobs:
            hashes = np.empty((len(rows), BLOCK), np.uint8)
            arguments = first_counters, hashes, int(action), self.secret_counters
            self._by_rows("aes.gcm_pieces", None if hashing else result, rows, *arguments)
            runs.append((hashes.reshape(len(source), -1), blocks_in(rows.shape[1])))

        def absorb(states: Bytes) -> None:
            for hashes, n_blocks in runs:
                self.join(states, hashes, n_blocks)
                hashes.fill(0)

        return absorb

    def whole_gcm(
        self, target: Bytes | None, source: Array, j0s: Array, aad: Array, action: Action
    ) -> Bytes | None:
        """One launch, a message to a thread, where that keeps the threads busy."""
        if isinstance(source, DeviceArray) or DeviceArray in (type(target), type(aad)):
            return None
        (rows, length), (aad_rows, aad_length) = source.shape, aad.shape
        longest = max(length, aad_length)
        if longest > GRAIN_BYTES and (
            longest >= STREAMING_BYTES or rows < min(cores.threads(), _ENOUGH_THREADS)
        ):
            return None
        tags = np.empty((rows, BLOCK), np.uint8)
        cpu.launch(
            "aes.gcm",
            rows,
            self.key.schedule,
            None if target is None else _with_gaps(target),
            _with_gaps(source),
            source.size >= STREAMING_BYTES,
            length,
            0 if target is None else target.strides[0],
            source.strides[0],
            j0s,
            aad,
            aad_length,
            aad_length if aad_rows > 1 else 0,
            tags,
            int(action),
            self.secret_counters,
            grain=_rows_per_grain(length + aad_length),
        )
        return tags

    def integers(self, target: NDArray[np.uint64], counter: Bytes, modulus: int) -> None:
        arguments = self.key.schedule, target, counter, modulus - 1
        cpu.launch("aes.integers", target.size, *arguments, grain=GRAIN_BYTES // BLOCK)

    def hash_rows(self, source: Bytes) -> Bytes:
        hashes = np.empty((len(source), BLOCK), np.uint8)
        arguments = None, hashes, int(Action.HASH), False
        self._by_rows("aes.gcm_pieces", None, source, *arguments, record=False)
        return hashes

    def join(self, states: Bytes, hashes: Bytes, n_blocks: int) -> None:
        arguments = self.key.schedule, states, hashes, hashes.shape[1] // BLOCK, n_blocks
        grain = _rows_per_grain(hashes.shape[1])
        cpu.launch("aes.join", len(states), *arguments, grain=grain, record=False)

    def finish_tags(self, states: Bytes, j0s: Bytes, aad_length: int, length: int) -> None:
        arguments = self.key.schedule, states, j0s, aad_length, length
        grain = _rows_per_grain(BLOCK)
        cpu.launch("aes.finish_tags", len(states), *arguments, grain=grain, record=False)
