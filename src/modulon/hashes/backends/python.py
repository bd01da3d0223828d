"""The two kernels under every hash, on arrays that are already checked and on the device."""

import numpy as np

from modulon.device.array_types import Array
from modulon.device.base import Device, record_reference
from modulon.device.gpu import Gpu
from modulon.hashes import reference
from modulon.hashes.backends import cpu, gpu
from modulon.hashes.batch import Batch
from modulon.hashes.constants import WIDTH
from modulon.hashes.sponges import Sponge


def permute(device: Device, sponge: Sponge, source: Array, target: Array) -> None:
    """Permute each row of `source` into `target`, which may be the same array."""
    if isinstance(device, Gpu):
        gpu.permute(device, sponge, source, target)
    elif device.kind == "cpu":
        cpu.permute(sponge.permutation(), source, target)
    else:
        record_reference("hashes.permute")
        states = np.asarray(source).tolist()
        np.asarray(target)[...] = [reference.permute(sponge.permutation(), s) for s in states]


def absorb(device: Device, sponge: Sponge, batch: Batch, target: Array) -> None:
    """Hash each message into its row of `target`. Spans are in order of falling block count."""
    if isinstance(device, Gpu):
        gpu.absorb(device, sponge, batch, target)
    elif device.kind == "cpu":
        cpu.absorb(sponge, batch, target)
    else:
        _absorb_in_python(sponge, batch, target)


def hash_rows(device: Device, sponge: Sponge, rows: Array, target: Array, domain: int = 0) -> None:
    """Hash each row of a contiguous matrix of elements or of bytes."""
    count, length = rows.shape
    tag = sponge.byte_tag(length) if rows.dtype.itemsize == 1 else sponge.element_tag(length)
    absorb(device, sponge, Batch(rows, count, length, length, 1, tag, domain), target)


def _absorb_in_python(sponge: Sponge, batch: Batch, target: Array) -> None:
    record_reference("hashes.absorb")
    data, words = np.asarray(batch.data).reshape(-1), np.asarray(target).reshape(-1)
    for index in range(batch.count):
        if batch.spans is None:
            start, length, tag, row = index * batch.row_stride, batch.length, batch.tag, index
        else:
            start, length, tag, row = np.asarray(batch.spans)[index].tolist()
        items = data[start :: batch.element_stride][:length]
        message = reference.chunks(sponge, items.tobytes()) if batch.in_bytes else items.tolist()
        if batch.states is None:
            state = reference.initial_state(sponge, tag, batch.domain)
        else:
            state = np.asarray(batch.states).reshape(-1, WIDTH)[index].tolist()
        state = reference.absorb(sponge, state, message)
        result = state if batch.keeps_states else reference.digest_of(sponge, state)
        words[row * batch.target_stride :][: len(result)] = result
