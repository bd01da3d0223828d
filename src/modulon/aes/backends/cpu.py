"""AES on the CPU. Messages, or the pieces of a long one, are shared among the threads."""

import numpy as np

from modulon.aes.backends.host import HostBackend
from modulon.aes.backends.key import Bytes, Key
from modulon.aes.backends.protocol import Absorb, Action, Chain, Counters, blocks_in
from modulon.aes.reference import BLOCK
from modulon.device import cores, cpu
from modulon.device.array_types import Array, DeviceArray, on_host
from modulon.device.arrays import move

# This takes about 40 microseconds with VAES, and 2 milliseconds bitsliced.
GRAIN_BYTES = 1 << 19
# A job this large would only flush the caches, so its results are written past them.
STREAMING_BYTES = 16 << 20
# A thread interleaves this many serial chains, to hide the latency of an AES instruction.
_CHAINS = 8
# With VAES, this many threads come close to the memory's bandwidth.
_ENOUGH_THREADS = 8


def _rows_per_grain(length: int) -> int:
    return GRAIN_BYTES // (length + 256) + 1  # setting up a row costs as much as 256 bytes do


def _pieces(message: Array) -> tuple[Bytes, Bytes]:
    """Cut a lone row into rows of one grain, and a last row of at least one byte."""
    row, cut = on_host(message), (message.size - 1) // GRAIN_BYTES * GRAIN_BYTES
    return row[0, :cut].reshape(-1, GRAIN_BYTES), row[:, cut:]


def _with_gaps(rows: Bytes) -> Bytes:
    """View the contiguous bytes from the start of the first row to the end of the last."""
    if rows.flags.c_contiguous:
        return rows
    span = (len(rows) - 1) * rows.strides[0] + rows.shape[1]
    return np.lib.stride_tricks.as_strided(rows, (span,), (1,))


def _by_rows(
    kernel: str, key: Key, target: Array | None, source: Array, record: bool = True, **more: object
) -> None:
    rows, length = source.shape
    streaming = source.size + GRAIN_BYTES >= STREAMING_BYTES  # `_pieces` may have cut one off
    cpu.launch(
        kernel,
        rows,
        grain=_rows_per_grain(length),
        record=record,
        key=key.schedule(),
        target=target,
        source=source,
        streaming=streaming,
        length=length,
        **more,
    )


class CpuBackend(HostBackend):
    def ecb(self, key: Key, target: Array, source: Array, inverse: bool) -> None:
        cpu.launch(
            "aes.ecb",
            source.size,
            grain=GRAIN_BYTES,
            key=key.schedule(),
            target=target,
            source=source,
            streaming=source.size >= STREAMING_BYTES,
            inverse=inverse,
        )

    def ctr(
        self, key: Key, target: Array, source: Array | None, counters: Counters, offset: int
    ) -> None:
        cpu.launch(
            "aes.ctr",
            target.size,
            grain=GRAIN_BYTES,
            key=key.schedule(),
            target=target,
            source=source,
            streaming=target.size >= STREAMING_BYTES,
            length=target.shape[1],
            counters=move(counters.after(offset // BLOCK).blocks, None),
            skip=offset % BLOCK,
            inc32=counters.inc32,
            secret_counters=counters.secret,
        )

    def encrypt_chains(
        self, key: Key, target: Array, source: Array, ivs: Array, chain: Chain
    ) -> None:
        rows, length = source.shape
        together = min(_CHAINS, -(-rows // cores.threads()))
        grain = -(-_rows_per_grain(length) // together) * together
        schedule, states = key.schedule(), move(ivs, None).copy()
        for first in range(0, length, GRAIN_BYTES):  # a long chain must not hold off Ctrl-C
            cpu.launch(
                "aes.encrypt_chains",
                rows,
                grain=grain,
                key=schedule,
                target=target,
                source=source,
                length=length,
                first=first,
                last=min(first + GRAIN_BYTES, length),
                ivs=states,
                mode=chain,
            )
        states.fill(0)  # OFB's are keystream

    def decrypt_chains(
        self, key: Key, target: Array, source: Array, ivs: Array, chain: Chain
    ) -> None:
        ivs, cbc = move(ivs, None), chain is Chain.CBC
        if len(source) == 1 and source.size > GRAIN_BYTES:
            (body, source), (body_target, target) = _pieces(source), _pieces(target)
            ivs = np.concatenate([ivs, body[:, -BLOCK:]])
            _by_rows("aes.decrypt_chains", key, body_target, body, ivs=ivs, cbc=cbc)
            ivs = ivs[-1:]
        _by_rows("aes.decrypt_chains", key, target, source, ivs=ivs, cbc=cbc)

    def xts(
        self,
        keys: tuple[Key, Key],
        target: Array,
        source: Array,
        tweaks: Array | int,
        inverse: bool,
    ) -> None:
        blocks = tweaks.to_bytes(BLOCK, "little") if isinstance(tweaks, int) else move(tweaks, None)
        _by_rows(
            "aes.xts",
            keys[0],
            target,
            source,
            tweak_key=keys[1].schedule(),
            tweaks=blocks,
            numbered=isinstance(tweaks, int),
            inverse=inverse,
        )

    def integers(self, key: Key, target: Array, counter: Counters, modulus: int) -> None:
        cpu.launch(
            "aes.integers",
            target.size,
            grain=GRAIN_BYTES // BLOCK,
            key=key.schedule(),
            target=target,
            counter=counter.blocks,
            largest=modulus - 1,
        )

    def gcm(
        self,
        key: Key,
        target: Array | None,
        source: Array,
        j0s: Counters,
        aad: Array,
        action: Action,
    ) -> Array | None:
        """Give each message to one thread, in one launch, if that keeps the threads busy."""
        if isinstance(source, DeviceArray) or isinstance(target, DeviceArray):
            return None
        (rows, length), (aad_rows, aad_length) = source.shape, aad.shape
        longest = max(length, aad_length)
        if isinstance(aad, DeviceArray) or (
            longest > GRAIN_BYTES
            and (longest >= STREAMING_BYTES or rows < min(cores.threads(), _ENOUGH_THREADS))
        ):
            return None
        tags = np.empty((rows, BLOCK), np.uint8)
        cpu.launch(
            "aes.gcm",
            rows,
            grain=_rows_per_grain(length + aad_length),
            key=key.schedule(),
            target=None if target is None else _with_gaps(target),
            target_stride=0 if target is None else target.strides[0],
            source=_with_gaps(source),
            source_stride=source.strides[0],
            streaming=source.size >= STREAMING_BYTES,
            length=length,
            aad=aad,
            aad_length=aad_length,
            aad_stride=aad_length if aad_rows > 1 else 0,
            j0s=j0s.blocks,
            secret_counters=j0s.secret,
            tags=tags,
            action=action,
        )
        return tags

    def gcm_pieces(
        self, key: Key, target: Array, source: Array, counters: Counters, action: Action
    ) -> Absorb:
        hashing, starts = action is Action.HASH, on_host(counters.blocks)
        jobs: list[tuple[Array, Array, Bytes]] = [(target, source, starts)]
        if len(source) == 1 and source.size > GRAIN_BYTES:
            sources = _pieces(source)
            starts = np.repeat(starts, len(sources[0]) + 1, axis=0)
            steps = np.arange(len(starts), dtype=np.uint32) * np.uint32(GRAIN_BYTES // BLOCK)
            starts.view(">u4")[:, 3] += steps
            targets = sources if hashing else _pieces(target)
            jobs = list(zip(targets, sources, (starts, starts[-1:]), strict=True))
        runs = []
        for result, rows, firsts in jobs:
            hashes = np.empty((len(rows), BLOCK), np.uint8)
            _by_rows(
                "aes.gcm_pieces",
                key,
                None if hashing else result,
                rows,
                counters=firsts,
                secret_counters=counters.secret,
                hashes=hashes,
                action=action,
            )
            runs.append((hashes.reshape(len(source), -1), blocks_in(rows.shape[1])))

        def absorb(states: Bytes) -> None:
            for hashes, n_blocks in runs:
                self.extend_hashes(key, states, hashes, n_blocks)
                hashes.fill(0)

        return absorb

    def hash_rows(self, key: Key, source: Bytes) -> Bytes:
        hashes = np.empty((len(source), BLOCK), np.uint8)
        _by_rows(
            "aes.gcm_pieces",
            key,
            None,
            source,
            record=False,
            counters=None,
            secret_counters=False,
            hashes=hashes,
            action=Action.HASH,
        )
        return hashes

    def extend_hashes(self, key: Key, states: Bytes, hashes: Bytes, n_blocks: int) -> None:
        cpu.launch(
            "aes.extend_hashes",
            len(states),
            grain=_rows_per_grain(hashes.shape[1]),
            record=False,
            key=key.schedule(),
            states=states,
            hashes=hashes,
            n_pieces=hashes.shape[1] // BLOCK,
            n_blocks=n_blocks,
        )

    def finish_tags(
        self, key: Key, states: Bytes, j0s: Bytes, aad_length: int, length: int
    ) -> None:
        cpu.launch(
            "aes.finish_tags",
            len(states),
            grain=_rows_per_grain(BLOCK),
            record=False,
            key=key.schedule(),
            states=states,
            j0s=j0s,
            aad_length=aad_length,
            length=length,
        )
