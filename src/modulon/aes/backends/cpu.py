"""AES on the CPU. Messages, or the pieces of a long one, are shared among the threads."""

import numpy as np

from modulon.aes.backends.host import HostBackend
from modulon.aes.backends.key import Bytes, Key
from modulon.aes.backends.protocol import Absorb, Action, Counters, Job, Mode, blocks_in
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


def _pieces(job: Job) -> list[Job]:
    """Cut a lone, long message into rows of one grain, and a last row of at least one byte."""
    if len(job.source) > 1 or job.source.size <= GRAIN_BYTES:
        return [job]
    count = (job.source.size - 1) // GRAIN_BYTES
    body = job.from_byte(0).select(slice(count * GRAIN_BYTES))
    return [body.in_rows(count), job.from_byte(count * GRAIN_BYTES).in_rows()]


def _with_gaps(rows: Bytes) -> Bytes:
    """View the contiguous bytes from the start of the first row to the end of the last."""
    if rows.flags.c_contiguous:
        return rows
    span = (len(rows) - 1) * rows.strides[0] + rows.shape[1]
    return np.lib.stride_tricks.as_strided(rows, (span,), (1,))


def _by_rows(kernel: str, job: Job, **more: object) -> None:
    """Launch a kernel whose items are the job's messages. `more` may replace the target."""
    rows, length = job.source.shape
    more.setdefault("target", job.target)
    cpu.launch(
        kernel,
        rows,
        grain=_rows_per_grain(length),
        key=job.key.schedule(),
        source=job.source,
        streaming=job.source.size + GRAIN_BYTES >= STREAMING_BYTES,  # `_pieces` may cut one off
        length=length,
        **more,
    )


def _hash_step(kernel: str, key: Key, source: Bytes, **more: object) -> None:
    """Launch a step of GHASH that reads each row of `source`. `last_kernel` leaves these out."""
    rows, length = source.shape
    grain, schedule = _rows_per_grain(length), key.schedule()
    cpu.launch(
        kernel, rows, grain=grain, record=False, key=schedule, source=source, length=length, **more
    )


class CpuBackend(HostBackend):
    def ecb(self, job: Job, inverse: bool) -> None:
        cpu.launch(
            "aes.ecb",
            job.source.size,
            grain=GRAIN_BYTES,
            key=job.key.schedule(),
            target=job.target,
            source=job.source,
            streaming=job.source.size >= STREAMING_BYTES,
            inverse=inverse,
        )

    def ctr(self, job: Job, counters: Counters, offset: int, xor: bool = True) -> None:
        cpu.launch(
            "aes.ctr",
            job.target.size,
            grain=GRAIN_BYTES,
            key=job.key.schedule(),
            target=job.target,
            source=job.source if xor else None,
            streaming=job.target.size >= STREAMING_BYTES,
            length=job.target.shape[1],
            counters=move(counters.after(offset // BLOCK).blocks, None),
            skip=offset % BLOCK,
            inc32=counters.inc32,
            secret_counters=counters.secret,
        )

    def encrypt_chains(self, job: Job, ivs: Array, mode: Mode) -> None:
        rows, length = job.source.shape
        together = min(_CHAINS, -(-rows // cores.threads()))
        grain = -(-_rows_per_grain(length) // together) * together
        schedule, states = job.key.schedule(), move(ivs, None).copy()
        for first in range(0, length, GRAIN_BYTES):  # a long chain must not hold off Ctrl-C
            cpu.launch(
                "aes.encrypt_chains",
                rows,
                grain=grain,
                key=schedule,
                target=job.target,
                source=job.source,
                length=length,
                first=first,
                last=min(first + GRAIN_BYTES, length),
                ivs=states,
                mode=mode,
            )
        states.fill(0)  # OFB's are keystream

    def decrypt_chains(self, job: Job, ivs: Array, mode: Mode) -> None:
        ivs, (*body, last), cbc = move(ivs, None), _pieces(job), mode is Mode.CBC
        if body:
            ivs = np.concatenate([ivs, on_host(body[0].source)[:, -BLOCK:]])
            _by_rows("aes.decrypt_chains", body[0], ivs=ivs, cbc=cbc)
            ivs = ivs[-1:]
        _by_rows("aes.decrypt_chains", last, ivs=ivs, cbc=cbc)

    def xts(self, job: Job, tweak_key: Key, tweaks: Array | int, inverse: bool) -> None:
        blocks = tweaks.to_bytes(BLOCK, "little") if isinstance(tweaks, int) else move(tweaks, None)
        schedule, numbered = tweak_key.schedule(), isinstance(tweaks, int)
        _by_rows(
            "aes.xts", job, tweak_key=schedule, tweaks=blocks, numbered=numbered, inverse=inverse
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

    def gcm(self, job: Job, j0s: Counters, aad: Array, action: Action) -> Array | None:
        """Give each message to one thread, in one launch, if that keeps the threads busy."""
        target, source = job.target, job.source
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
            key=job.key.schedule(),
            target=None if action is Action.HASH else _with_gaps(target),
            target_stride=target.strides[0],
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

    def gcm_pieces(self, job: Job, counters: Counters, action: Action) -> Absorb:
        hashing, starts, runs = action is Action.HASH, on_host(counters.blocks), []
        pieces = _pieces(job.on(job.source, job.source) if hashing else job)
        if len(pieces) > 1:
            starts = np.repeat(starts, len(pieces[0].source) + 1, axis=0)
            steps = np.arange(len(starts), dtype=np.uint32) * np.uint32(GRAIN_BYTES // BLOCK)
            starts.view(">u4")[:, 3] += steps
        for piece, own_starts in zip(pieces, (starts, starts[-1:]), strict=False):
            hashes = np.empty((len(piece.source), BLOCK), np.uint8)
            _by_rows(
                "aes.gcm_pieces",
                piece,
                target=None if hashing else piece.target,
                counters=own_starts,
                secret_counters=counters.secret,
                hashes=hashes,
                action=action,
            )
            runs.append((hashes.reshape(len(job.source), -1), blocks_in(piece.source.shape[1])))

        def absorb(states: Bytes) -> None:
            for hashes, n_blocks in runs:
                self.extend_hashes(job.key, states, hashes, n_blocks)
                hashes.fill(0)

        return absorb

    def hash_rows(self, key: Key, source: Bytes) -> Bytes:
        hashes = np.empty((len(source), BLOCK), np.uint8)
        _hash_step("aes.hash_rows", key, source, hashes=hashes)
        return hashes

    def extend_hashes(self, key: Key, states: Bytes, hashes: Bytes, n_blocks: int) -> None:
        _hash_step("aes.extend_hashes", key, hashes, states=states, n_blocks=n_blocks)

    def finish_tags(self, key: Key, states: Bytes, j0s: Bytes, lengths: bytes) -> None:
        _hash_step("aes.finish_tags", key, j0s, states=states, lengths=lengths)
