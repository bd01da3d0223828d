"""Messages that come in parts. The output does not depend on where they were cut."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from modulon.aes.backends.key import Bytes, Key
from modulon.aes.backends.protocol import Counters, Job, Mode, as_row
from modulon.aes.modes import chunks, pkcs7
from modulon.aes.modes.operands import Data, Operands
from modulon.aes.reference import BLOCK, xor
from modulon.device import arrays, registry
from modulon.device.array_types import Array, ResultArray
from modulon.device.base import Device, DeviceName
from modulon.errors import InputError

RFC3686_MAX_BYTES = BLOCK * (2**32 - 1)


def join(parts: Sequence[Array], home: Device | None) -> Array:
    """Put flat arrays end to end, in the memory of `home`."""
    joined = arrays.empty(home, (sum(part.size for part in parts),), np.uint8)
    start = 0
    for part in parts:
        arrays.assign(joined[start : start + part.size], part)
        start += part.size
    return joined


def _block_before(end: int, flat: Array) -> bytes:
    return arrays.move(flat[end - BLOCK : end], None).tobytes()


def check_rfc3686_length(end: int) -> None:
    if end > RFC3686_MAX_BYTES:
        raise InputError(
            f"the message would reach byte {end:,}; RFC 3686 allows {RFC3686_MAX_BYTES:,}"
        )


class Incremental(ABC):
    """The encryption or decryption of one message that comes in parts.

    A mode's ``encryptor`` or ``decryptor`` makes it. Call `update` with each part and `finalize`
    once, and join what they return. Each result is bytes, or if the part was an array, a flat uint8
    array of the same library on the same device.

    Examples
    --------
    >>> from modulon import aes
    >>> parts = aes.CTR(bytes(16)).encryptor(bytes(16))
    >>> (parts.update(bytes(1)) + parts.update(bytes(3)) + parts.finalize()).hex()
    '66e94bd4'
    """

    def __init__(self, key: Key, device: DeviceName) -> None:
        self._key = key
        self._device = None if device is None or registry.is_auto(device) else registry.get(device)
        self._held: list[Array] = []
        self._n_held = 0
        self._like: object = b""  # an empty part of the latest kind
        self._open = True

    def update(self, data: Data) -> ResultArray:
        """Take the next part, and return the output that is ready."""
        self._check_open()
        with Operands(data, None, self._device) as call:
            usable = self._usable(self._n_held + call.source.size)
            is_bytes = type(data) is bytes
            self._like = b"" if is_bytes else call.as_bytes(arrays.empty(call.home, (0,), np.uint8))
            self._open = False  # a failure from here on leaves the state unknown
            if usable:
                source = join([*self._held, call.source], call.home) if self._held else call.source
                target = call.target(usable)
                self._crypt(Job(call.device, self._key, target, source[:usable]))
                self._held, self._n_held, rest = [], 0, source[usable:]
            else:
                target, rest = call.target(0), call.source
            if rest.size:
                self._held.append(arrays.duplicate(rest))
                self._n_held += rest.size
            self._open = True
            return call.as_bytes(target)

    def finalize(self) -> ResultArray:
        """Return the rest of the output."""
        self._check_open()
        self._open = False
        self._check_end(self._n_held)
        self._key.schedule()  # refuses a wiped key
        with Operands(self._like, None, self._device) as call:
            rest, self._held = join(self._held, call.home), []
            return call.as_bytes(self._finish(Job(call.device, self._key, rest, rest)))

    def _check_open(self) -> None:
        if not self._open:
            raise InputError("this message has been finalized, or has failed")

    def _usable(self, available: int) -> int:
        """Count the bytes at hand that can be processed now, or raise if they pass a limit."""
        return available

    @abstractmethod
    def _crypt(self, job: Job) -> None:
        """Process the next bytes. The arrays are flat and apart, except at the end."""

    def _check_end(self, available: int) -> None:  # noqa: B027
        """Raise if the message cannot end with this many bytes still held."""

    def _finish(self, rest: Job) -> Array:
        """Process the bytes still held, in place, and return the last of the output."""
        if rest.source.size:
            self._crypt(rest)
        return rest.target


class Counter(Incremental):
    """A message in CTR mode. With `rfc3686` it may not pass that standard's limit."""

    def __init__(
        self, key: Key, device: DeviceName, counter: Bytes, offset: int, rfc3686: bool
    ) -> None:
        super().__init__(key, device)
        self._counter, self._offset, self._rfc3686 = Counters(counter), offset, rfc3686

    def _usable(self, available: int) -> int:
        if self._rfc3686:
            check_rfc3686_length(self._offset + available)
        return available

    def _crypt(self, job: Job) -> None:
        chunks.ctr(job.in_rows(), self._counter, self._offset)
        self._offset += job.source.size


class _Chained(Incremental):
    """A message whose only state is the IV of its next block, which ECB ignores."""

    def __init__(
        self, key: Key, device: DeviceName, mode: Mode, iv: bytes, decrypt: bool, padding: bool
    ) -> None:
        super().__init__(key, device)
        self._mode, self._iv, self._decrypt, self._padding = mode, iv, decrypt, padding

    def _from_block_start(self, job: Job) -> None:
        """Process bytes that begin a block, and move the IV past the whole blocks among them."""
        chunks.blocks(job.in_rows(), as_row(self._iv), self._mode, self._decrypt)
        end = job.source.size - job.source.size % BLOCK
        if end and self._mode is not Mode.ECB:
            self._iv = _block_before(end, job.source if self._decrypt else job.target)
            if self._mode is Mode.OFB:  # its IV is keystream, which is ciphertext XOR plaintext
                self._iv = xor(
                    self._iv, _block_before(end, job.target if self._decrypt else job.source)
                )


class Blocks(_Chained):
    """A message in ECB or CBC mode."""

    _done = 0

    def _usable(self, available: int) -> int:
        if self._padding and self._decrypt:  # the last block may turn out to hold the padding
            available = max(available - 1, 0)
        return available - available % BLOCK

    def _crypt(self, job: Job) -> None:
        self._done += job.source.size
        self._from_block_start(job)

    def _check_end(self, available: int) -> None:
        if self._decrypt or not self._padding:
            pkcs7.check_whole_blocks(self._done + available, self._decrypt)

    def _finish(self, rest: Job) -> Array:
        if not self._padding:
            return rest.target
        if self._decrypt:
            text = super()._finish(rest)
            return text[: text.size - int(pkcs7.padding_lengths(text.reshape(1, text.size))[0])]
        block = arrays.empty(arrays.home_of(rest.source), (BLOCK,), np.uint8)
        pkcs7.pad_rows(block.reshape(1, BLOCK), rest.in_rows().source)
        return super()._finish(rest.on(block, block))


class Feedback(_Chained):
    """A message in CFB or OFB mode. A block that a cut divides is done again as more comes."""

    _begun = b""  # the input so far of the current block

    def _crypt(self, job: Job) -> None:
        if self._begun:
            count = min(BLOCK - len(self._begun), job.source.size)
            block = self._begun + arrays.move(job.source[:count], None).tobytes()
            result = np.empty(len(block), np.uint8)
            self._from_block_start(job.on(result, as_row(block)[0]))
            arrays.assign(job.target[:count], result[-count:])
            job, self._begun = job.select(slice(count, None)), block if len(block) < BLOCK else b""
        if size := job.source.size:
            self._from_block_start(job)
            self._begun = arrays.move(job.source[size - size % BLOCK :], None).tobytes()
