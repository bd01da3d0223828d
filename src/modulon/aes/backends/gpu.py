"""The GPU devices: lays jobs out for the kernels. Only long serial chains wait."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from modulon.aes.backends import gpu_variants as kernels
from modulon.aes.backends.gpu_variants import TILE_BLOCKS, TWEAK_SPACING, WARP, run_helper
from modulon.aes.backends.protocol import (
    Absorb,
    Action,
    Bytes,
    Chain,
    Engine,
    HostEngine,
    advance,
    as_row,
    blocks_in,
)
from modulon.aes.key import Key
from modulon.aes.reference import BLOCK, length_block
from modulon.device import arrays
from modulon.device.array_types import Array, DeviceArray
from modulon.device.gpu import Gpu, groups_for

# From here on, caching a counter's first two rounds repays building the cache.
CACHING_BYTES = 4 << 20
# Likewise for GHASH's matrix, or its table.
HASH_SETUP_BYTES = 1 << 20
# The host finishes a GHASH once folding has left this little of it.
HOST_HASH_BYTES = 32 << 10
SCRATCH_BYTES = 64 << 20
# A launch takes serial chains this far, which is a fraction of a second even when bitsliced.
SERIAL_BYTES = 256 << 10
_FOLD_STEPS = 16  # the fewest products that a thread makes in one fold
_LAST_FOLD_STEPS = 512  # so many in a row take about as long as another launch
_LINE_BLOCKS = 8  # neighbouring lanes that read one cache line
_TWEAKS_PER_THREAD = 64
_ONE = b"\x80".ljust(BLOCK, b"\0")  # in GHASH's field


def counters_after(ivs: DeviceArray, n_blocks: int, narrow: bool) -> DeviceArray:
    """`advance` on the card, by fewer than 2**64 blocks. Short rows are filled up with zeros."""
    rows, size = ivs.shape
    counters = ivs.device.empty((rows, BLOCK), np.uint8)
    run_helper("advance_counters", rows, counters, ivs, rows, size, n_blocks, narrow)
    return counters


def tags_agree(computed: DeviceArray, given: Array) -> bool:
    """Whether each given tag is the start of its computed one."""
    gpu, (rows, size) = computed.device, given.shape
    wrong = gpu.zeros(1, np.uint32)
    run_helper("compare_tags", rows, wrong, computed, arrays.move(given, gpu), rows, size)
    return not gpu.download(wrong)[0]


class GpuEngine(Engine):
    device: Gpu

    def __init__(self, gpu: Gpu, host: HostEngine, bitsliced: bool) -> None:
        super().__init__(host.key, gpu, host.secret_counters)
        self._host = host
        self._cuda = gpu.kind == "cuda"
        self._tables = 0 if bitsliced else kernels.table_count(gpu)

    @property
    def host(self) -> HostEngine:
        return self._host

    def _blocks_here(self, blocks: Array) -> DeviceArray:
        here: DeviceArray = arrays.move(blocks, self.device)
        return arrays.duplicate(here) if here.address % BLOCK else here

    def _parallel(
        self,
        mode: str,
        inverse: bool,
        target: DeviceArray,
        source: DeviceArray | None,
        ivs: Array | None = None,
        *,
        key: Key | None = None,
        columns: range | None = None,
        skip: int = 0,
        narrow: bool = False,
    ) -> None:
        """Launch parallel.cu on each row, or on the given columns of each."""
        rows, stride = target.shape
        length = stride
        if columns is not None and source is not None:
            length = len(columns)
            target, source = (array.reshape(-1)[columns.start :] for array in (target, source))
        lone_iv, ivs_per_row = b"", 1
        if isinstance(ivs, np.ndarray) and rows == 1:
            lone_iv, ivs = ivs.tobytes(), None
        elif ivs is not None:
            ivs_per_row, ivs = ivs.size // BLOCK // rows, self._blocks_here(ivs)
        blocks = blocks_in(length + skip if mode == "ctr" else length)
        fields = rows, length, stride, blocks, skip, narrow, ivs_per_row, lone_iv
        layout = struct.pack("<7Q16s", *fields)
        arguments = target, source, ivs, (key or self.key).round_keys(inverse), layout
        kernel = kernels.parallel(mode, inverse, self._tables, self._cuda)
        kernel.launch(self.device, groups_for(rows * blocks, TILE_BLOCKS), *arguments)

    def ecb(self, target: DeviceArray, source: DeviceArray, inverse: bool) -> None:
        self._parallel("ecb", inverse, target, source)

    def ctr(
        self,
        target: DeviceArray,
        source: DeviceArray | None,
        counters: Array,
        skip: int,
        narrow: bool,
    ) -> None:
        if len(target) > 1 or target.size < CACHING_BYTES or self.secret_counters:
            self._parallel("ctr", False, target, source, counters, skip=skip, narrow=narrow)
        else:
            self.cached_ctr(target, source, arrays.move(counters, None), skip)

    def cached_ctr(
        self, target: DeviceArray, source: DeviceArray | None, counter: Bytes, skip: int
    ) -> None:
        """`ctr` for a lone message, by the kernel that caches the first two rounds.

        The counter must be public. GCM's then starts at 2, and never wraps in its last 32 bits.
        """
        kernel, start = kernels.cached_counter(self._tables, self._cuda), 0
        while True:  # once for each value of the counter's first 96 bits
            block = counter.tobytes()
            number = int.from_bytes(block[12:])
            length = min(target.size - start, BLOCK * (2**32 - number) - skip)
            first_tile, first_block = divmod(number, TILE_BLOCKS)
            dropped = BLOCK * first_block + skip
            layout = struct.pack("<3Q16s", length, dropped, first_tile, block[:12])
            data = (a[0][start:] if start and a is not None else a for a in (target, source))
            tiles = groups_for(dropped + length, BLOCK * TILE_BLOCKS)
            kernel.launch(self.device, tiles, *data, self.key.round_keys(False), layout)
            if (start := start + length) == target.size:
                return
            counter, skip = advance(counter, 2**32 - number, False), 0

    def serial(self, target: DeviceArray, source: DeviceArray, ivs: Array, chain: Chain) -> None:
        rows, length = source.shape
        warps = groups_for(rows, WARP if self._tables else TILE_BLOCKS)
        states = self.device.empty(ivs.shape, np.uint8)
        arrays.assign(states, ivs)
        kernel, keys = kernels.serial(self._tables), self.key.round_keys(False)
        for first in range(0, length, SERIAL_BYTES):
            if first:  # only between waits can Ctrl-C be seen
                self.device.wait()
            window = first, min(first + SERIAL_BYTES, length)
            arguments = target, source, states, keys, rows, length, *window, chain
            kernel.launch(self.device, warps, *arguments)
        self.device.clear(states)  # OFB's are keystream

    def unchain(self, target: DeviceArray, source: DeviceArray, ivs: Array, chain: Chain) -> None:
        mode = chain.name.lower(), chain is Chain.CBC
        rows, length = source.shape
        if not arrays.overlap(source, target):
            self._parallel(*mode, target, source, ivs)
        elif rows > 1:  # a block needs its neighbour's ciphertext, so work from a copy
            step = max(SCRATCH_BYTES // length, 1)
            for first in range(0, rows, step):
                part = slice(first, first + step)
                self._parallel(*mode, target[part], arrays.duplicate(source[part]), ivs[part])
        else:
            for start in reversed(range(0, length, SCRATCH_BYTES)):
                piece = target[0][start : start + SCRATCH_BYTES].reshape(1, -1)
                iv = target[0][start - BLOCK : start] if start else ivs
                self._parallel(*mode, piece, arrays.duplicate(piece), iv)

    def xts(
        self,
        target: DeviceArray,
        source: DeviceArray,
        tweak_key: Key,
        tweaks: Array | int,
        inverse: bool,
    ) -> None:
        step = SCRATCH_BYTES // BLOCK
        for first in range(0, len(source), step):
            part = slice(first, first + step)
            own_tweaks = tweaks + first if isinstance(tweaks, int) else tweaks[part]
            masks = self._xts_masks(tweak_key, own_tweaks, *source[part].shape)
            self._xts_units(target[part], source[part], masks, inverse)
            self.device.clear(masks)

    def _xts_masks(
        self, tweak_key: Key, tweaks: Array | int, rows: int, length: int
    ) -> DeviceArray:
        """The encrypted tweak of every TWEAK_SPACING-th block of each unit."""
        firsts = self.device.empty((1, rows * BLOCK), np.uint8)
        if isinstance(tweaks, int):
            run_helper("number_sectors", rows, firsts, rows, tweaks % 2**64, tweaks >> 64)
        else:
            arrays.assign(firsts, tweaks)
        self._parallel("ecb", False, firsts, firsts, key=tweak_key)
        per_row = groups_for(blocks_in(length), TWEAK_SPACING)
        if per_row == 1:
            return firsts
        masks = self.device.empty((rows, per_row * BLOCK), np.uint8)
        threads = rows * groups_for(per_row, _TWEAKS_PER_THREAD)
        run_helper("spread_tweaks", threads, masks, firsts, rows, per_row, _TWEAKS_PER_THREAD)
        self.device.clear(firsts)
        return masks

    def _xts_units(
        self, target: DeviceArray, source: DeviceArray, masks: DeviceArray, inverse: bool
    ) -> None:
        def crypt(data: DeviceArray, first: int, end: int, first_tweak: int) -> None:
            columns = range(BLOCK * first, BLOCK * end)
            self._parallel("xts", inverse, target, data, masks, columns=columns, skip=first_tweak)

        rows, length = source.shape
        whole, tail = divmod(length, BLOCK)
        if tail and inverse:  # decryption takes the last two tweaks in the other order
            crypt(source, 0, whole - 1, 0)
            crypt(source, whole - 1, whole, whole)
        else:
            crypt(source, 0, whole, 0)
        if tail:
            run_helper("steal", rows, target, source, rows, length)
            crypt(target, whole - 1, whole, whole - inverse)

    def gcm(
        self, target: DeviceArray, source: DeviceArray, counters: Bytes, action: Action
    ) -> Absorb:
        if action is Action.ENCRYPT:
            self.ctr(target, source, counters, 0, True)
        text = target if action is Action.ENCRYPT else source
        folded = self._fold(text, HOST_HASH_BYTES, record=action is Action.HASH)
        fetch = self.device.download_later(folded)
        self.device.clear(folded)  # on the queue that will reuse its memory
        if action is Action.DECRYPT:  # while this runs, the host finishes the tag
            self.ctr(target, source, counters, 0, True)
        n_blocks = blocks_in(source.shape[1])

        def absorb(states: Bytes) -> None:
            short = fetch()
            hashes = self.host.hash_rows(short)
            self.host.join(states, hashes, n_blocks)
            short.fill(0)
            hashes.fill(0)

        return absorb

    def whole_gcm(
        self, target: DeviceArray | None, source: Array, j0s: Array, aad: Array, action: Action
    ) -> DeviceArray | None:
        """A batch that is on the card: its tags are made there, and nothing waits."""
        gpu = self.device
        if not isinstance(source, DeviceArray) or source.device is not gpu:
            return None
        if target is not None and arrays.home_of(target) is not gpu:
            return None
        if len(source) < 2 or source.size == 0 or aad.size > max(source.size, SCRATCH_BYTES):
            return None
        firsts, aad_rows = self._blocks_here(j0s), arrays.move(aad, gpu)
        tags = gpu.empty(firsts.shape, np.uint8)
        self._parallel("ecb", False, tags.reshape(1, -1), firsts.reshape(1, -1))
        step = SCRATCH_BYTES // (BLOCK * _LINE_BLOCKS)
        for first in range(0, len(source), step):
            part = slice(first, first + step)
            text = source[part]
            if target is not None:
                self.ctr(target[part], text, counters_after(firsts[part], 1, True), 0, True)
                text = target[part] if action is Action.ENCRYPT else text
            texts = self._fold(text, 0, record=action is Action.HASH)
            own_aad = aad_rows[part] if len(aad_rows) > 1 else aad_rows
            self._finish_tags(tags[part], texts, own_aad, source.shape[1])
        return tags

    def _finish_tags(
        self, masks: DeviceArray, texts: DeviceArray, aad: DeviceArray, length: int
    ) -> None:
        aads = self._fold(aad, 0, record=False) if aad.size else None
        lengths = length_block(aad.shape[1], length)
        with self._power(1) as hash_key, self._power(blocks_in(length)) as shift:
            arguments = masks, texts, aads, len(masks), len(aad) > 1, hash_key, shift, lengths
            warps = groups_for(len(masks), WARP)
            kernels.finish_tags().launch(self.device, warps, *arguments, record=False)
        self.device.clear(texts)
        if aads is not None:
            self.device.clear(aads)

    @contextmanager
    def _power(self, exponent: int) -> Iterator[Bytes]:
        """A power of H, wiped afterwards."""
        power = as_row(_ONE).copy()
        self.host.join(power, as_row(bytes(BLOCK)), exponent)
        try:
            yield power
        finally:
            power.fill(0)

    def _fold(self, messages: DeviceArray, enough: int, record: bool) -> DeviceArray:
        """Rows with the same GHASH, of one block or `enough` bytes in all. They are secret."""
        gpu, longer = self.device, messages
        while True:
            rows, length = longer.shape
            kernel, lanes_per_warp = self._fold_for(longer.size)
            capacity = kernel.resident_warps(gpu) * lanes_per_warp
            wanted = max(capacity // rows // _LINE_BLOCKS, 1) * _LINE_BLOCKS
            lanes = max(min(wanted, blocks_in(length) // _FOLD_STEPS), 1)
            if longer.size <= enough * _LAST_FOLD_STEPS:
                lanes = max(min(lanes, enough // (rows * BLOCK)), 1)
            shorter = gpu.empty((rows, lanes * BLOCK), np.uint8)
            with self._power(lanes) as power:
                arguments = shorter, longer, rows, length, lanes, power
                warps = groups_for(rows * lanes, lanes_per_warp)
                kernel.launch(gpu, warps, *arguments, record=record)
            if longer is not messages:
                gpu.clear(longer)
            if lanes == 1 or shorter.size <= enough:
                return shorter
            longer = shorter

    def _fold_for(self, size: int) -> kernels.Fold:
        if size < HASH_SETUP_BYTES:
            return kernels.fold(False)
        if kernels.has_binary_tensor_cores(self.device.target):
            return kernels.tensor_fold(self._cuda)
        return kernels.fold(self._tables > 0)

    def integers(self, target: DeviceArray, counter: Bytes, modulus: int) -> None:
        step = SCRATCH_BYTES // BLOCK
        scratch = self.device.empty(BLOCK * min(step, target.size), np.uint8)
        for first in range(0, target.size, step):
            part = target[first : first + step]
            stream = scratch[: BLOCK * part.size].reshape(1, -1)
            self.ctr(stream, None, advance(counter, first, False), 0, False)
            run_helper("scale", part.size, part, stream, part.size, modulus - 1)
        self.device.clear(scratch)
