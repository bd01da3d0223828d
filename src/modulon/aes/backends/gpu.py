"""AES on a GPU. Work is queued, and only long serial chains wait for it."""

import struct

import numpy as np

from modulon.aes.backends import gpu_variants
from modulon.aes.backends.cpu import CpuBackend
from modulon.aes.backends.gpu_ghash import LINE_BLOCKS, GpuGhash
from modulon.aes.backends.gpu_variants import (
    COUNTERS_AND_TAGS,
    TILE_BLOCKS,
    UNIFORM_INTEGERS,
    WARP,
    XTS_STEPS,
    launch_each,
)
from modulon.aes.backends.key import CONSTANTS, Bytes, Key
from modulon.aes.backends.protocol import (
    USUAL_IV_BYTES,
    Absorb,
    Action,
    Backend,
    Chain,
    Counters,
    blocks_in,
)
from modulon.aes.reference import BLOCK
from modulon.device import arrays, registry
from modulon.device.array_types import Array, DeviceArray, on_gpu, on_host
from modulon.device.gpu import Gpu, groups_for

# From here on, caching a counter's first two rounds repays building the cache.
CACHING_BYTES = 4 << 20
# The host finishes a GHASH once folding has left this little of it.
HOST_HASH_BYTES = 32 << 10
SCRATCH_BYTES = 64 << 20
# A launch takes serial chains this far, which is a fraction of a second even when bitsliced.
SERIAL_BYTES = 256 << 10
_TWEAKS_PER_THREAD = 64


class GpuBackend(Backend):
    """The few blocks around a lone GCM message, which are in host memory, go to the CPU."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._cuda = gpu, gpu.kind == "cuda"
        self._cpu = CpuBackend(registry.host())
        self._ghash = GpuGhash(gpu, self._cpu)

    def ecb(self, key: Key, target: Array, source: Array, inverse: bool) -> None:
        self._crypt_blocks(key, "ecb", inverse, target, source)

    def ctr(
        self, key: Key, target: Array, source: Array | None, counters: Counters, offset: int
    ) -> None:
        (n_blocks, skip), (blocks, inc32, secret) = divmod(offset, BLOCK), counters
        if isinstance(blocks, DeviceArray) and 0 < n_blocks < 2**64:
            blocks = self._advance(blocks, n_blocks, inc32)
        else:
            blocks = counters.after(n_blocks).blocks
        if len(target) > 1 or target.size < CACHING_BYTES or secret:
            self._crypt_blocks(key, "ctr", False, target, source, blocks, skip=skip, inc32=inc32)
        else:
            self.cached_ctr(key, target, source, arrays.move(blocks, None), skip)

    def cached_ctr(
        self, key: Key, target: Array, source: Array | None, counter: Bytes, skip: int
    ) -> None:
        """Run CTR on a lone message, by the kernel that caches the first two rounds.

        The counter must be public. GCM's then starts at 2, and never wraps in its last 32 bits.
        """
        kernel = gpu_variants.cached_ctr(gpu_variants.tables_for(key, self._gpu), self._cuda)
        start = 0
        while True:  # once for each value of the counter's first 96 bits
            block = counter.tobytes()
            number = int.from_bytes(block[12:])
            length = min(target.size - start, BLOCK * (2**32 - number) - skip)
            first_tile, first_block = divmod(number, TILE_BLOCKS)
            dropped = BLOCK * first_block + skip
            kernel.launch(
                self._gpu,
                groups_for(dropped + length, BLOCK * TILE_BLOCKS),
                target=target[0][start:] if start else target,
                source=source[0][start:] if start and source is not None else source,
                keys=key.round_keys(False),
                layout=struct.pack("<3Q16s", length, dropped, first_tile, block[:12]),
            )
            if (start := start + length) == target.size:
                return
            counter, skip = on_host(Counters(counter).after(2**32 - number).blocks), 0

    def encrypt_chains(
        self, key: Key, target: Array, source: Array, ivs: Array, chain: Chain
    ) -> None:
        (rows, length), tables = source.shape, gpu_variants.tables_for(key, self._gpu)
        states = self._gpu.empty(ivs.shape, np.uint8)
        arrays.assign(states, ivs)
        kernel, keys = gpu_variants.serial(tables), key.round_keys(False)
        for first in range(0, length, SERIAL_BYTES):
            if first:  # only between waits can Ctrl-C be seen
                self._gpu.wait()
            kernel.launch(
                self._gpu,
                groups_for(rows, WARP if tables else TILE_BLOCKS),
                target=target,
                source=source,
                ivs=states,
                keys=keys,
                rows=rows,
                length=length,
                first=first,
                last=min(first + SERIAL_BYTES, length),
                mode=chain,
            )
        self._gpu.clear(states)  # OFB's are keystream

    def decrypt_chains(
        self, key: Key, target: Array, source: Array, ivs: Array, chain: Chain
    ) -> None:
        how = key, chain.name.lower(), chain is Chain.CBC
        rows, length = source.shape
        if not arrays.overlap(source, target):
            self._crypt_blocks(*how, target, source, ivs)
        elif rows > 1:  # a block needs its neighbour's ciphertext, so work from a copy
            step = max(SCRATCH_BYTES // length, 1)
            for first in range(0, rows, step):
                part = slice(first, first + step)
                self._crypt_blocks(*how, target[part], arrays.duplicate(source[part]), ivs[part])
        else:
            for start in reversed(range(0, length, SCRATCH_BYTES)):
                piece = target[0][start : start + SCRATCH_BYTES].reshape(1, -1)
                iv = target[0][start - BLOCK : start] if start else ivs
                self._crypt_blocks(*how, piece, arrays.duplicate(piece), iv)

    def xts(
        self,
        keys: tuple[Key, Key],
        target: Array,
        source: Array,
        tweaks: Array | int,
        inverse: bool,
    ) -> None:
        step = SCRATCH_BYTES // BLOCK
        for first in range(0, len(source), step):
            part = slice(first, first + step)
            own_tweaks = tweaks + first if isinstance(tweaks, int) else tweaks[part]
            masks = self._xts_masks(keys[1], own_tweaks, *source[part].shape)
            self._xts_units(keys[0], target[part], source[part], masks, inverse)
            self._gpu.clear(masks)

    def integers(self, key: Key, target: Array, counter: Counters, modulus: int) -> None:
        step = SCRATCH_BYTES // BLOCK
        scratch = self._gpu.empty(BLOCK * min(step, target.size), np.uint8)
        for first in range(0, target.size, step):
            part = target[first : first + step]
            stream = scratch[: BLOCK * part.size].reshape(1, -1)
            self.ctr(key, stream, None, counter, BLOCK * first)
            launch_each(
                self._gpu,
                UNIFORM_INTEGERS,
                "scale_blocks",
                part.size,
                integers=part,
                blocks=stream,
                count=part.size,
                largest=modulus - 1,
            )
        self._gpu.clear(scratch)

    def j0s(self, key: Key, ivs: Array) -> Counters:
        if isinstance(ivs, DeviceArray) and len(ivs) > 1 and ivs.shape[1] == USUAL_IV_BYTES:
            return Counters(self._advance(ivs, 1, True), True)
        return self._cpu.j0s(key, ivs)

    def gcm(
        self,
        key: Key,
        target: Array | None,
        source: Array,
        j0s: Counters,
        aad: Array,
        action: Action,
    ) -> Array | None:
        """Take a batch that is on the GPU. Its tags are made there, and nothing waits."""
        gpu = self._gpu
        if not isinstance(source, DeviceArray) or source.device is not gpu:
            return None
        if target is not None and arrays.home_of(target) is not gpu:
            return None
        if len(source) < 2 or source.size == 0 or aad.size > max(source.size, SCRATCH_BYTES):
            return None
        firsts, aads = self._aligned_here(j0s.blocks), arrays.move(aad, gpu)
        tags, j0s = gpu.empty(firsts.shape, np.uint8), j0s._replace(blocks=firsts)
        self.ecb(key, tags.reshape(1, -1), firsts.reshape(1, -1), False)
        step = SCRATCH_BYTES // (BLOCK * LINE_BLOCKS)
        for first in range(0, len(source), step):
            part = slice(first, first + step)
            text = source[part]
            if target is not None:
                self.ctr(key, target[part], text, j0s.select(part), BLOCK)
                text = on_gpu(target[part]) if action is Action.ENCRYPT else text
            texts = self._ghash.fold(key, text, 0, record=action is Action.HASH)
            own_aad = aads[part] if len(aads) > 1 else aads
            self._ghash.finish_tags(key, tags[part], texts, own_aad, source.shape[1])
        return tags

    def gcm_pieces(
        self, key: Key, target: Array, source: Array, counters: Counters, action: Action
    ) -> Absorb:
        if action is Action.ENCRYPT:
            self.ctr(key, target, source, counters, 0)
        text = on_gpu(target if action is Action.ENCRYPT else source)
        folded = self._ghash.fold(key, text, HOST_HASH_BYTES, record=action is Action.HASH)
        fetch = self._gpu.download_later(folded)
        self._gpu.clear(folded)  # on the queue that will reuse its memory
        if action is Action.DECRYPT:  # while this runs, the host finishes the tag
            self.ctr(key, target, source, counters, 0)
        n_blocks = blocks_in(source.shape[1])

        def absorb(states: Bytes) -> None:
            short = fetch()
            hashes = self.hash_rows(key, short)
            self.extend_hashes(key, states, hashes, n_blocks)
            short.fill(0)
            hashes.fill(0)

        return absorb

    def hash_rows(self, key: Key, source: Bytes) -> Bytes:
        return self._cpu.hash_rows(key, source)

    def extend_hashes(self, key: Key, states: Bytes, hashes: Bytes, n_blocks: int) -> None:
        self._cpu.extend_hashes(key, states, hashes, n_blocks)

    def finish_tags(
        self, key: Key, states: Bytes, j0s: Bytes, aad_length: int, length: int
    ) -> None:
        self._cpu.finish_tags(key, states, j0s, aad_length, length)

    def first_wrong_tag(self, computed: Array, given: Array) -> int | None:
        if isinstance(computed, DeviceArray):
            gpu, (rows, size) = self._gpu, given.shape
            wrong = gpu.zeros(1, np.uint32)
            launch_each(
                gpu,
                COUNTERS_AND_TAGS,
                "compare_tags",
                rows,
                wrong=wrong,
                computed=computed,
                given=arrays.move(given, gpu),
                rows=rows,
                tag_bytes=size,
            )
            if not gpu.download(wrong)[0]:
                return None
        return self._cpu.first_wrong_tag(computed, given)

    def input_buffer(self, size: int) -> Bytes:
        return self._gpu.pinned(size)

    def _aligned_here(self, blocks: Array) -> Array:
        here = arrays.move(blocks, self._gpu)
        return arrays.duplicate(here) if here.address % BLOCK else here

    def _advance(self, ivs: DeviceArray, n_blocks: int, inc32: bool) -> DeviceArray:
        """Count on by fewer than 2**64 blocks. Short rows are first filled up with zeros."""
        rows, size = ivs.shape
        counters = self._gpu.empty((rows, BLOCK), np.uint8)
        launch_each(
            self._gpu,
            COUNTERS_AND_TAGS,
            "advance_counters",
            rows,
            counters=counters,
            ivs=ivs,
            rows=rows,
            iv_bytes=size,
            amount=n_blocks,
            inc32=inc32,
        )
        return counters

    def _crypt_blocks(
        self,
        key: Key,
        mode: str,
        inverse: bool,
        target: Array,
        source: Array | None,
        ivs: Array | None = None,
        *,
        columns: range | None = None,
        skip: int = 0,
        inc32: bool = False,
    ) -> None:
        """Launch modes_parallel.cu on each row, or on the given columns of each."""
        rows, stride = target.shape
        length = stride
        if columns is not None and source is not None:
            length = len(columns)
            target, source = (array.reshape(-1)[columns.start :] for array in (target, source))
        lone_iv, ivs_per_row = b"", 1
        if isinstance(ivs, np.ndarray) and rows == 1:
            lone_iv, ivs = ivs.tobytes(), None
        elif ivs is not None:
            ivs_per_row, ivs = ivs.size // BLOCK // rows, self._aligned_here(ivs)
        blocks = blocks_in(length + skip if mode == "ctr" else length)
        fields = rows, length, stride, blocks, skip, inc32, ivs_per_row, lone_iv
        tables = gpu_variants.tables_for(key, self._gpu)
        gpu_variants.parallel(mode, inverse, tables, self._cuda).launch(
            self._gpu,
            groups_for(rows * blocks, TILE_BLOCKS),
            target=target,
            source=source,
            ivs=ivs,
            keys=key.round_keys(inverse),
            layout=struct.pack("<7Q16s", *fields),
        )

    def _xts_masks(self, key: Key, tweaks: Array | int, rows: int, length: int) -> DeviceArray:
        """Return the encrypted tweak of every TWEAK_SPACING-th block of each unit."""
        firsts = self._gpu.empty((1, rows * BLOCK), np.uint8)
        if isinstance(tweaks, int):
            launch_each(
                self._gpu,
                XTS_STEPS,
                "number_sectors",
                rows,
                tweaks=firsts,
                rows=rows,
                first_low=tweaks % 2**64,
                first_high=tweaks >> 64,
            )
        else:
            arrays.assign(firsts, tweaks)
        self.ecb(key, firsts, firsts, False)
        per_row = groups_for(blocks_in(length), CONSTANTS["TWEAK_SPACING"])
        if per_row == 1:
            return firsts
        masks = self._gpu.empty((rows, per_row * BLOCK), np.uint8)
        launch_each(
            self._gpu,
            XTS_STEPS,
            "spread_tweaks",
            rows * groups_for(per_row, _TWEAKS_PER_THREAD),
            spread=masks,
            tweaks=firsts,
            rows=rows,
            per_row=per_row,
            run=_TWEAKS_PER_THREAD,
        )
        self._gpu.clear(firsts)
        return masks

    def _xts_units(
        self, key: Key, target: Array, source: Array, masks: Array, inverse: bool
    ) -> None:
        def crypt(data: Array, first: int, end: int, tweak: int) -> None:
            columns = range(BLOCK * first, BLOCK * end)
            self._crypt_blocks(
                key, "xts", inverse, target, data, masks, columns=columns, skip=tweak
            )

        rows, length = source.shape
        whole, tail = divmod(length, BLOCK)
        if tail and inverse:  # decryption takes the last two tweaks in the other order
            crypt(source, 0, whole - 1, 0)
            crypt(source, whole - 1, whole, whole)
        else:
            crypt(source, 0, whole, 0)
        if tail:
            launch_each(
                self._gpu,
                XTS_STEPS,
                "steal_ciphertext",
                rows,
                target=target,
                source=source,
                rows=rows,
                length=length,
            )
            crypt(target, whole - 1, whole, whole - inverse)
