"""GHASH on a GPU. Kernels fold each message into a shorter one that has the same hash."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from modulon.aes.backends import gpu_variants
from modulon.aes.backends.gpu_variants import WARP, Fold
from modulon.aes.backends.key import Bytes, Key
from modulon.aes.backends.protocol import Backend, as_row, blocks_in
from modulon.aes.reference import BLOCK, GF_ONE, length_block
from modulon.device.array_types import DeviceArray
from modulon.device.gpu import Gpu, groups_for

# From here on, GHASH's matrix or its table repays building it.
HASH_SETUP_BYTES = 1 << 20
LINE_BLOCKS = 8  # neighbouring lanes that read one cache line
_FOLD_STEPS = 16  # the fewest products that a thread makes in one fold
_LAST_FOLD_STEPS = 512  # so many in a row take about as long as another launch


class GpuGhash:
    """The GHASH kernels of one GPU. The `host` back end computes the powers of H for them."""

    def __init__(self, gpu: Gpu, host: Backend) -> None:
        self._gpu, self._host = gpu, host

    def fold(self, key: Key, messages: DeviceArray, enough_bytes: int, record: bool) -> DeviceArray:
        """Shorten messages to one block each, or to `enough_bytes` in all, and keep their GHASH.

        The result gives away the hash key, so the caller must clear it.
        """
        gpu, longer = self._gpu, messages
        while True:
            rows, length = longer.shape
            kernel, lanes_per_warp = self._fold_for(key, longer.size)
            capacity = kernel.resident_warps(gpu) * lanes_per_warp
            wanted = max(capacity // rows // LINE_BLOCKS, 1) * LINE_BLOCKS
            lanes = max(min(wanted, blocks_in(length) // _FOLD_STEPS), 1)
            if longer.size <= enough_bytes * _LAST_FOLD_STEPS:
                lanes = max(min(lanes, enough_bytes // (rows * BLOCK)), 1)
            shorter = gpu.empty((rows, lanes * BLOCK), np.uint8)
            with self._power(key, lanes) as power:
                kernel.launch(
                    gpu,
                    groups_for(rows * lanes, lanes_per_warp),
                    record,
                    folded=shorter,
                    source=longer,
                    rows=rows,
                    length=length,
                    lanes=lanes,
                    power=power,
                )
            if longer is not messages:
                gpu.clear(longer)
            if lanes == 1 or shorter.size <= enough_bytes:
                return shorter
            longer = shorter

    def finish_tags(
        self, key: Key, tags: DeviceArray, texts: DeviceArray, aad: DeviceArray, length: int
    ) -> None:
        """Turn each encrypted J0 in `tags` into a tag, given the texts folded to one block each."""
        aads = self.fold(key, aad, 0, record=False) if aad.size else None
        with self._power(key, 1) as hash_key, self._power(key, blocks_in(length)) as shift:
            gpu_variants.finish_tags().launch(
                self._gpu,
                groups_for(len(tags), WARP),
                False,
                tags=tags,
                texts=texts,
                aads=aads,
                rows=len(tags),
                aad_step=len(aad) > 1,
                hash_key=hash_key,
                shift=shift,
                lengths=length_block(aad.shape[1], length),
            )
        self._gpu.clear(texts)
        if aads is not None:
            self._gpu.clear(aads)

    def _fold_for(self, key: Key, size: int) -> Fold:
        if size < HASH_SETUP_BYTES:
            return gpu_variants.fold(False)
        if gpu_variants.has_binary_tensor_cores(self._gpu.target):
            return gpu_variants.tensor_fold(self._gpu.kind == "cuda")
        return gpu_variants.fold(gpu_variants.tables_for(key, self._gpu) > 0)

    @contextmanager
    def _power(self, key: Key, exponent: int) -> Iterator[Bytes]:
        """Give a power of H, and wipe it afterwards."""
        power = as_row(GF_ONE).copy()
        self._host.extend_hashes(key, power, as_row(bytes(BLOCK)), exponent)
        try:
            yield power
        finally:
            power.fill(0)
