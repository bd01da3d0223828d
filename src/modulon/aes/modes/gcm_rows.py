"""GCM on the rows of an array, for the `GCM` class and for Tink's segments."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from modulon.aes.backends import backend_for
from modulon.aes.backends.key import Bytes, Key, wipe
from modulon.aes.backends.protocol import Action, Counters, Job
from modulon.aes.modes import chunks
from modulon.aes.reference import BLOCK, length_block
from modulon.device import arrays, registry
from modulon.device.array_types import Array, DeviceArray
from modulon.device.base import Device
from modulon.errors import VerificationError


class BadTagError(VerificationError):
    """The tag of message number `index` of a batch is wrong."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(index, reason)
        self.index, self.reason = index, reason

    def __str__(self) -> str:
        return f"the tag of message {self.index} {self.reason}"


def hash_aad(device: Device, key: Key, aad: Array, n_messages: int) -> Bytes:
    """Start a GHASH state for each message. A single row of `aad` serves them all."""
    if aad.size == 0:
        return np.zeros((n_messages, BLOCK), np.uint8)
    states = np.zeros((len(aad), BLOCK), np.uint8)
    where = device if isinstance(aad, DeviceArray) else registry.host_for(device)
    unused_counters = Counters(states, inc32=True)
    chunks.gcm(Job(where, key, aad, aad), unused_counters, Action.HASH, states)
    return states if len(aad) == n_messages else np.repeat(states, n_messages, axis=0)


@dataclass(slots=True)
class GcmRows:
    """GCM for one batch of messages, given their J0 blocks and their associated data.

    Messages are rows, which on the host may have gaps between them.
    """

    job: Job
    j0s: Counters
    aad: Array

    def encrypt(self) -> Array:
        """Encrypt the rows, and return their full tags."""
        return self._run(Action.ENCRYPT)

    def verify(self, tags: Array, tag_size: int = BLOCK) -> None:
        """Check the tags of the rows without decrypting them."""
        with self._comparing(self._run(Action.HASH), tags, tag_size):
            pass

    def decrypt(self, tags: Array, tag_size: int = BLOCK, *, in_place: bool) -> None:
        """Decrypt the rows. In place that takes two passes, so that nothing is written too soon."""
        if in_place:
            self.verify(tags, tag_size)
            chunks.ctr(self.job, self.j0s, BLOCK)
        else:
            with self.decrypting(tags, tag_size):
                pass

    @contextmanager
    def decrypting(self, tags: Array, tag_size: int = BLOCK) -> Iterator[None]:
        """Queue decryption into another array. The end of the block waits, and checks the tags."""
        try:
            with self._comparing(self._run(Action.DECRYPT), tags, tag_size):
                yield
        except BaseException:
            wipe(self.job.target)
            raise

    def _run(self, action: Action) -> Array:
        """Make one pass over the messages, and return their tags."""
        job, aad, backend = self.job, self.aad, backend_for(self.job.device)
        if (tags := backend.gcm(job, self.j0s, aad, action)) is not None:
            return tags
        target, (rows, length) = job.target, job.source.shape
        j0s, states = arrays.move(self.j0s.blocks, None), hash_aad(job.device, job.key, aad, rows)
        if action is Action.HASH or isinstance(target, DeviceArray) or target.flags.c_contiguous:
            chunks.gcm(job, self.j0s.after(1), action, states)
        else:
            packed = np.empty((rows, length), np.uint8)
            chunks.gcm(job.on(packed, job.source), self.j0s.after(1), action, states)
            target[...] = packed
        backend.finish_tags(job.key, states, j0s, length_block(aad.shape[1], length))
        return states

    @contextmanager
    def _comparing(self, computed: Array, given: Array, tag_size: int) -> Iterator[None]:
        """End in `BadTagError` if a tag is wrong. A forgery's right tag is secret, and is wiped."""
        try:
            if len(given) and given.shape[1] != tag_size:
                raise BadTagError(0, f"has {given.shape[1]} bytes, but tag_size is {tag_size}")
            backend = backend_for(self.job.device)
            first_wrong = backend.compare_tags(computed, given) if len(given) else lambda: None
            yield
            if (index := first_wrong()) is not None:
                reason = "is wrong: the key, IV or aad differs, or the data has been changed"
                raise BadTagError(index, reason)
        finally:
            wipe(computed)
