"""The hashers on the ``python`` device, which runs the reference."""

from dataclasses import dataclass

import numpy as np

from modulon.device.array_types import Array, on_host
from modulon.device.base import Device, record_reference
from modulon.field.goldilocks import P
from modulon.hashes import reference
from modulon.hashes.backends.protocol import Batch
from modulon.hashes.constants import DIGEST, WIDTH
from modulon.hashes.sponges import Sponge


@dataclass
class PythonBackend:
    device: Device

    def permute(self, sponge: Sponge, source: Array, target: Array) -> None:
        record_reference("hashes.permute")
        states = on_host(source).tolist()
        on_host(target)[...] = [reference.permute(sponge.permutation(), s) for s in states]

    def absorb(self, sponge: Sponge, batch: Batch, target: Array) -> None:
        record_reference("hashes.absorb")
        data, words = on_host(batch.data).reshape(-1), on_host(target).reshape(-1)
        for index in range(batch.count):
            if batch.spans is None:
                start, length, tag, row = index * batch.row_stride, batch.length, batch.tag, index
            else:
                start, length, tag, row = on_host(batch.spans)[index].tolist()
            items = data[start :: batch.element_stride][:length]
            message = (
                reference.chunks(sponge, items.tobytes()) if batch.in_bytes else items.tolist()
            )
            if batch.states is None:
                state = reference.initial_state(sponge, tag, batch.domain)
            else:
                state = on_host(batch.states).reshape(-1, WIDTH)[index].tolist()
            state = reference.absorb(sponge, state, message)
            result = state if batch.keeps_states else reference.digest_of(sponge, state)
            words[row * batch.target_stride :][: len(result)] = result

    def messages_with_int(self, sponge: Sponge, digests: Array, values: Array, count: int) -> Batch:
        messages, numbers = np.ones((count, DIGEST + 2), np.uint64), on_host(values)
        messages[:, :DIGEST] = digests
        messages[:, DIGEST] = numbers % np.uint64(P)
        lengths = np.broadcast_to(DIGEST + 1 + (numbers >= np.uint64(P)), count).astype(np.int64)
        rows = np.arange(count)
        spans = np.stack([(DIGEST + 2) * rows, lengths, sponge.element_tag(lengths), rows], axis=1)
        return Batch(messages, count, DIGEST + 2, spans=spans.astype(np.uint64))
