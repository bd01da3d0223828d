"""AES on a GPU. Work is queued, and only long serial chains wait for it."""

import struct
from collections.abc import Callable

import numpy as np

from modulon.aes.backends import gpu_variants
from modulon.aes.backends.cpu import CpuBackend
from modulon.aes.backends.gpu_ghash import LINE_BLOCKS, GpuGhash
from modulon.aes.backends.gpu_variants import COUNTERS_AND_TAGS, TILE_BLOCKS, WARP, XTS_STEPS
from modulon.aes.backends.key import CONSTANTS, Bytes, Key
from modulon.aes.backends.protocol import (
    USUAL_IV_BYTES,
    Absorb,
    Action,
    Counters,
    Job,
    Mode,
    blocks_in,
)
from modulon.aes.reference import BLOCK
from modulon.device import arrays, registry
from modulon.device.array_types import Array, DeviceArray, on_gpu, on_host
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program
from modulon.device.streaming import is_ready

# From here on, caching a counter's first two rounds repays building the cache.
CACHING_BYTES = 4 << 20
# The host finishes a GHASH once folding has left this little of it.
HOST_HASH_BYTES = 32 << 10
SCRATCH_BYTES = 64 << 20
# A launch takes serial chains this far, which is a fraction of a second even when bitsliced.
SERIAL_BYTES = 256 << 10
_TWEAKS_PER_THREAD = 64


def _runs(count: int, item_bytes: int) -> list[slice]:
    """Cut `count` items into runs that fit the scratch memory. All but the last are full."""
    step = max(SCRATCH_BYTES // item_bytes, 1)
    return [slice(first, first + step) for first in range(0, count, step)]


class GpuBackend(CpuBackend):
    """AES on one GPU. It inherits the steps of GCM that work on a few blocks in host memory."""

    def __init__(self, gpu: Gpu) -> None:
        super().__init__(registry.host())  # which fails if keys cannot be expanded
        self._gpu, self._cuda = gpu, gpu.kind == "cuda"
        self._ghash = GpuGhash(gpu, self)

    def ecb(self, job: Job, inverse: bool) -> None:
        self._crypt_blocks(job, Mode.ECB, inverse)

    def ctr(self, job: Job, counters: Counters, offset: int, xor: bool = True) -> None:
        (n_blocks, skip), blocks, inc32 = divmod(offset, BLOCK), counters.blocks, counters.inc32
        if isinstance(blocks, DeviceArray) and 0 < n_blocks < 2**64:
            blocks = self._advance(blocks, n_blocks, inc32)
        else:
            blocks = counters.after(n_blocks).blocks
        if len(job.target) > 1 or job.target.size < CACHING_BYTES or counters.secret:
            self._crypt_blocks(job, Mode.CTR, False, blocks, skip=skip, inc32=inc32, xor=xor)
        else:
            self.cached_ctr(job, arrays.move(blocks, None), skip, xor)

    def cached_ctr(self, job: Job, counter: Bytes, skip: int, xor: bool = True) -> None:
        """Run CTR on a lone message, by the kernel that caches the first two rounds.

        The counter must be public. GCM's then starts at 2, and never wraps in its last 32 bits.
        """
        kernel = gpu_variants.cached_ctr(gpu_variants.tables_for(job.key, self._gpu), self._cuda)
        while True:  # once for each value of the counter's first 96 bits
            block = counter.tobytes()
            number = int.from_bytes(block[12:])
            length = min(job.target.size, BLOCK * (2**32 - number) - skip)
            first_tile, first_block = divmod(number, TILE_BLOCKS)
            dropped = BLOCK * first_block + skip
            kernel.launch(
                self._gpu,
                groups_for(dropped + length, BLOCK * TILE_BLOCKS),
                target=job.target,
                source=job.source if xor else None,
                keys=job.key.round_keys(False),
                layout=struct.pack("<3Q16s", length, dropped, first_tile, block[:12]),
            )
            if length == job.target.size:
                return
            job = job.from_byte(length)
            counter, skip = on_host(Counters(counter).after(2**32 - number).blocks), 0

    def encrypt_chains(self, job: Job, ivs: Array, mode: Mode) -> None:
        (rows, length), tables = job.source.shape, gpu_variants.tables_for(job.key, self._gpu)
        states = self._gpu.empty(ivs.shape, np.uint8)
        arrays.assign(states, ivs)
        kernel, keys = gpu_variants.serial(tables), job.key.round_keys(False)
        for first in range(0, length, SERIAL_BYTES):
            if first:  # only between waits can Ctrl-C be seen
                self._gpu.wait()
            kernel.launch(
                self._gpu,
                groups_for(rows, WARP if tables else TILE_BLOCKS),
                target=job.target,
                source=job.source,
                ivs=states,
                keys=keys,
                rows=rows,
                length=length,
                first=first,
                last=min(first + SERIAL_BYTES, length),
                mode=mode,
            )
        self._gpu.clear(states)  # OFB's are keystream

    def decrypt_chains(self, job: Job, ivs: Array, mode: Mode) -> None:
        def from_copy(rows: Array, ivs: Array) -> None:
            """Decrypt in place. A block needs its neighbour's ciphertext, so read from a copy."""
            self._crypt_blocks(job.on(rows, arrays.duplicate(rows)), mode, mode is Mode.CBC, ivs)

        target, (rows, length) = job.target, job.source.shape
        if not arrays.overlap(job.source, target):
            self._crypt_blocks(job, mode, mode is Mode.CBC, ivs)
        elif rows > 1:
            for part in _runs(rows, length):
                from_copy(target[part], ivs[part])
        else:
            for start in reversed(range(0, length, SCRATCH_BYTES)):
                piece = target[0][start : start + SCRATCH_BYTES].reshape(1, -1)
                from_copy(piece, target[0][start - BLOCK : start] if start else ivs)

    def xts(self, job: Job, tweak_key: Key, tweaks: Array | int, inverse: bool) -> None:
        for part in _runs(len(job.source), BLOCK):
            units = job.select(part)
            own_tweaks = tweaks + part.start if isinstance(tweaks, int) else tweaks[part]
            masks = self._xts_masks(tweak_key, own_tweaks, *units.source.shape)
            self._xts_units(units, masks, inverse)
            self._gpu.clear(masks)

    def integers(self, key: Key, target: Array, counter: Counters, modulus: int) -> None:
        scratch = self._gpu.empty(min(SCRATCH_BYTES, BLOCK * target.size), np.uint8)
        for run in _runs(target.size, BLOCK):
            part = target[run]
            stream = scratch[: BLOCK * part.size].reshape(1, -1)
            self.ctr(Job(self._gpu, key, stream, stream), counter, BLOCK * run.start, xor=False)
            self._gpu.launch_each(
                gpu_variants.UNIFORM_INTEGERS,
                "scale_blocks",
                part.size,
                record=False,
                integers=part,
                blocks=stream,
                count=part.size,
                largest=modulus - 1,
            )
        self._gpu.clear(scratch)

    def j0s(self, key: Key, ivs: Array) -> Counters:
        if isinstance(ivs, DeviceArray) and len(ivs) > 1 and ivs.shape[1] == USUAL_IV_BYTES:
            return Counters(self._advance(ivs, 1, inc32=True), inc32=True)
        return super().j0s(key, ivs)

    def gcm(self, job: Job, j0s: Counters, aad: Array, action: Action) -> Array | None:
        """Take a batch that is on the GPU. Its tags are made there, and nothing waits."""
        gpu, key, source = self._gpu, job.key, job.source
        if not (is_ready(source, gpu) and is_ready(job.target, gpu)):
            return None
        if len(source) < 2 or source.size == 0 or aad.size > max(source.size, SCRATCH_BYTES):
            return None
        firsts, aads = self._aligned_here(j0s.blocks), arrays.move(aad, gpu)
        tags, j0s = gpu.empty(firsts.shape, np.uint8), Counters(firsts, j0s.inc32, j0s.secret)
        self.ecb(job.on(tags, firsts).in_rows(), False)
        for part in _runs(len(source), BLOCK * LINE_BLOCKS):
            own = job.select(part)
            if action is not Action.HASH:
                self.ctr(own, j0s.select(part), BLOCK)
            texts = self._fold_ciphertext(own, action, 0)
            own_aad = aads[part] if len(aads) > 1 else aads
            self._ghash.finish_tags(key, tags[part], texts, own_aad, source.shape[1])
        return tags

    def gcm_pieces(self, job: Job, counters: Counters, action: Action) -> Absorb:
        if action is Action.ENCRYPT:
            self.ctr(job, counters, 0)
        folded = self._fold_ciphertext(job, action, HOST_HASH_BYTES)
        fetch = self._gpu.download_later(folded)
        self._gpu.clear(folded)  # on the queue that will reuse its memory
        if action is Action.DECRYPT:  # while this runs, the host finishes the tag
            self.ctr(job, counters, 0)
        key, n_blocks = job.key, blocks_in(job.source.shape[1])  # so `absorb` keeps no chunk alive

        def absorb(states: Bytes) -> None:
            short = fetch()
            hashes = self.hash_rows(key, short)
            self.extend_hashes(key, states, hashes, n_blocks)
            short.fill(0)
            hashes.fill(0)

        return absorb

    def compare_tags(self, computed: Array, given: Array) -> Callable[[], int | None]:
        on_host_later = super().compare_tags(computed, given)
        if not isinstance(computed, DeviceArray):
            return on_host_later
        gpu, (rows, size) = self._gpu, given.shape
        wrong = gpu.zeros(1, np.uint32)
        self._each_row(
            COUNTERS_AND_TAGS,
            "compare_tags",
            rows,
            wrong=wrong,
            computed=computed,
            given=arrays.move(given, gpu),
            tag_bytes=size,
        )
        fetch = gpu.download_later(wrong)
        return lambda: on_host_later() if fetch()[0] else None

    def _each_row(self, program: Program, name: str, rows: int, **arguments: object) -> None:
        """Launch a step around the cipher that gives each row a thread."""
        self._gpu.launch_each(program, name, rows, record=False, rows=rows, **arguments)

    def _fold_ciphertext(self, job: Job, action: Action, enough_bytes: int) -> DeviceArray:
        text = on_gpu(job.target if action is Action.ENCRYPT else job.source)
        return self._ghash.fold(job.key, text, enough_bytes, record=action is Action.HASH)

    def _aligned_here(self, blocks: Array) -> Array:
        here = arrays.move(blocks, self._gpu)
        return arrays.duplicate(here) if here.address % BLOCK else here

    def _advance(self, ivs: DeviceArray, n_blocks: int, inc32: bool) -> DeviceArray:
        """Count on by fewer than 2**64 blocks. Short rows are first filled up with zeros."""
        rows, size = ivs.shape
        counters = self._gpu.empty((rows, BLOCK), np.uint8)
        self._each_row(
            COUNTERS_AND_TAGS,
            "advance_counters",
            rows,
            counters=counters,
            ivs=ivs,
            iv_bytes=size,
            amount=n_blocks,
            inc32=inc32,
        )
        return counters

    def _crypt_blocks(
        self,
        job: Job,
        mode: Mode,
        inverse: bool,
        ivs: Array | None = None,
        *,
        columns: range | None = None,
        skip: int = 0,
        inc32: bool = False,
        xor: bool = True,
    ) -> None:
        """Launch modes_parallel.cu on each row, or on the given columns of each."""
        rows, stride = job.target.shape
        length = stride
        if columns is not None:
            job, length = job.from_byte(columns.start), len(columns)
        lone_iv, ivs_per_row = b"", 1
        if isinstance(ivs, np.ndarray) and rows == 1:
            lone_iv, ivs = ivs.tobytes(), None
        elif ivs is not None:
            ivs_per_row, ivs = ivs.size // BLOCK // rows, self._aligned_here(ivs)
        blocks = blocks_in(length + skip if mode is Mode.CTR else length)
        fields = rows, length, stride, blocks, skip, inc32, ivs_per_row, lone_iv
        tables = gpu_variants.tables_for(job.key, self._gpu)
        gpu_variants.parallel(mode, inverse, tables, self._cuda).launch(
            self._gpu,
            groups_for(rows * blocks, TILE_BLOCKS),
            target=job.target,
            source=job.source if xor else None,
            ivs=ivs,
            keys=job.key.round_keys(inverse),
            layout=struct.pack("<7Q16s", *fields),
        )

    def _xts_masks(self, key: Key, tweaks: Array | int, rows: int, length: int) -> DeviceArray:
        """Return the encrypted tweak of every TWEAK_SPACING-th block of each unit."""
        firsts = self._gpu.empty((1, rows * BLOCK), np.uint8)
        if isinstance(tweaks, int):
            self._each_row(
                XTS_STEPS,
                "number_sectors",
                rows,
                tweaks=firsts,
                first_low=tweaks % 2**64,
                first_high=tweaks >> 64,
            )
        else:
            arrays.assign(firsts, tweaks)
        self.ecb(Job(self._gpu, key, firsts, firsts), False)
        per_row = groups_for(blocks_in(length), CONSTANTS["TWEAK_SPACING"])
        if per_row == 1:
            return firsts
        masks = self._gpu.empty((rows, per_row * BLOCK), np.uint8)
        self._gpu.launch_each(
            XTS_STEPS,
            "spread_tweaks",
            rows * groups_for(per_row, _TWEAKS_PER_THREAD),
            record=False,
            spread=masks,
            tweaks=firsts,
            rows=rows,
            per_row=per_row,
            run=_TWEAKS_PER_THREAD,
        )
        self._gpu.clear(firsts)
        return masks

    def _xts_units(self, job: Job, masks: Array, inverse: bool) -> None:
        def crypt(units: Job, first: int, end: int, tweak: int) -> None:
            columns = range(BLOCK * first, BLOCK * end)
            self._crypt_blocks(units, Mode.XTS, inverse, masks, columns=columns, skip=tweak)

        target, source, (rows, length) = job.target, job.source, job.source.shape
        whole, tail = divmod(length, BLOCK)
        if tail and inverse:  # decryption takes the last two tweaks in the other order
            crypt(job, 0, whole - 1, 0)
            crypt(job, whole - 1, whole, whole)
        else:
            crypt(job, 0, whole, 0)
        if tail:
            self._each_row(
                XTS_STEPS, "steal_ciphertext", rows, target=target, source=source, length=length
            )
            crypt(job.on(target, target), whole - 1, whole, whole - inverse)
