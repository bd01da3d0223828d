"""Tink's AES-GCM-HKDF streaming AEAD.

A file is a header (its own length, a salt, a nonce prefix) and then GCM segments, each followed by
its tag. Every segment but the last ends at a multiple of the segment size. A segment's IV holds its
number and whether it is the last, so none can be moved, dropped or added.
"""

import hmac
import secrets
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from modulon.aes.backends.protocol import Bytes, as_row
from modulon.aes.formats import streams
from modulon.aes.formats.keyset import Keyset, StreamingKey
from modulon.aes.formats.streams import Reader, Writer
from modulon.aes.key import Key
from modulon.aes.modes import columns, gcm
from modulon.aes.modes.routing import engine_for
from modulon.aes.reference import BLOCK
from modulon.device import arrays, registry
from modulon.device.array_types import Array
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.errors import InputError, VerificationError

TAG_BYTES = 16
MAX_SEGMENTS = 2**32
_PREFIX_BYTES = 7
_NO_AAD = as_row(b"")

Read = Callable[[int], tuple[Array, bool]]
"""Gives up to so many bytes, valid until the next call, and whether they are the last."""


class Run(NamedTuple):
    """Consecutive segments of one length."""

    first: int
    rows: Any
    ends_file: bool


class FileCipher:
    """The key and nonce prefix that one file's header gives."""

    def __init__(self, key: StreamingKey, header: bytes, aad: bytes, device: Device) -> None:
        salt, self._prefix = header[1:-_PREFIX_BYTES], header[-_PREFIX_BYTES:]
        self.parameters = key
        self.gpu = device if isinstance(device, Gpu) else None
        self._key = Key(hkdf(key.hash_name, key.material, salt, aad, key.derived_size))
        self._engine = engine_for(self._key, device, bitsliced=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._key.wipe()

    def _j0s(self, run: Run) -> Bytes:
        count = len(run.rows)
        if run.first + count > MAX_SEGMENTS:
            raise InputError("a file has at most 2**32 segments: use a key with larger segments")
        numbers = np.arange(run.first, run.first + count).astype(">u4")
        blocks = np.zeros((count, BLOCK), np.uint8)
        blocks[:, :7] = as_row(self._prefix)
        blocks[:, 7:11] = numbers.view(np.uint8).reshape(count, 4)
        blocks[-1, 11] = run.ends_file
        blocks[:, 15] = 1
        return blocks

    def seal(self, target: Bytes, run: Run) -> None:
        rows, j0s, gpu = target.reshape(len(run.rows), -1), self._j0s(run), self.gpu
        if gpu is None:
            source = arrays.move(run.rows, None)
            rows[:, -TAG_BYTES:] = gcm.seal(
                self._engine, rows[:, :-TAG_BYTES], source, j0s, _NO_AAD
            )
            return
        texts, segments = gpu.empty(run.rows.shape, np.uint8), gpu.empty(rows.shape, np.uint8)
        tags = gcm.seal(self._engine, texts, arrays.move(run.rows, gpu), j0s, _NO_AAD)
        columns.put(segments, 0, texts)
        columns.put(segments, texts.shape[1], arrays.move(tags, gpu))
        gpu.copy(rows, segments)

    def accepts(self, run: Run) -> bool:
        texts, tags = run.rows[:, :-TAG_BYTES], run.rows[:, -TAG_BYTES:]
        try:
            gcm.verify(self._engine, texts, self._j0s(run), _NO_AAD, tags)
        except gcm.BadTagError:
            return False
        return True

    def unseal(self, target: Array, run: Run) -> None:
        gpu, length = self.gpu, run.rows.shape[1] - TAG_BYTES
        if gpu is None:
            texts, tags = run.rows[:, :length], run.rows[:, length:]
        else:
            rows = gpu.upload(run.rows)
            texts = columns.take(rows, 0, length)
            tags = columns.take(rows, length, length + TAG_BYTES)
        try:
            gcm.unseal(
                self._engine, target.reshape(texts.shape), texts, self._j0s(run), _NO_AAD, tags
            )
        except gcm.BadTagError as error:
            raise VerificationError(
                f"segment {run.first + error.index} fails its check: "
                "the file has been changed, cut short or added to"
            ) from None


def hkdf(hash_name: str, material: bytes, salt: bytes, info: bytes, size: int) -> bytes:
    """RFC 5869."""
    pseudorandom_key, block, output = hmac.digest(salt, material, hash_name), b"", b""
    for counter in range(1, 256):
        block = hmac.digest(pseudorandom_key, block + info + bytes([counter]), hash_name)
        output += block
        if len(output) >= size:
            break
    return output[:size]


def chunks_of(reader: Reader, device: Device | None) -> Read:
    """Chunks bound for a GPU are read into pinned memory."""
    buffer: Bytes = np.empty(0, np.uint8)

    def read(size: int) -> tuple[Array, bool]:
        nonlocal buffer
        if len(buffer) < size:
            if isinstance(device, Gpu) and size <= streams.CHUNK_BYTES:
                buffer = device.pinned(size)
            else:
                buffer = np.empty(size, np.uint8)
        return reader.read_into(buffer[:size]), reader.at_end()

    return read


def _runs(read: Read, size: int, header_size: int) -> Iterator[Run]:
    """Cut a stream into pieces of `size` bytes, the first shorter by the header."""
    first, length, count = 0, size - header_size, 1
    while True:
        data, is_last = read(count * length)
        whole = data.size // length
        rest = data[whole * length :]
        has_short_end = is_last and (rest.size > 0 or whole == 0)
        if whole:
            rows = data[: whole * length].reshape(whole, length)
            yield Run(first, rows, is_last and not has_short_end)
        if has_short_end:
            yield Run(first + whole, rest.reshape(1, rest.size), True)
        if is_last:
            return
        first, length, count = first + whole, size, max(streams.CHUNK_BYTES // size, 1)


def encrypt(read: Read, writer: Writer, keyset: Keyset, aad: bytes, device: Device) -> None:
    key = keyset._primary()
    header = bytes([key.header_size]) + secrets.token_bytes(key.header_size - 1)
    with FileCipher(key, header, aad, device) as cipher:
        writer.write(header)
        for run in _runs(read, key.segment_size - TAG_BYTES, key.header_size):
            target = writer.buffer(run.rows.size + TAG_BYTES * len(run.rows))
            cipher.seal(target, run)
            writer.write(target)


def open_file(reader: Reader, keyset: Keyset, aad: bytes, device: Device) -> FileCipher:
    """Read the header, and find the key under which the first segment is good."""
    for key in keyset._keys:
        if reader.peek(1) != bytes([key.header_size]):
            continue
        start = np.frombuffer(reader.peek(key.segment_size + 1), np.uint8)
        header, segment = start[: key.header_size], start[key.header_size : key.segment_size]
        if len(segment) < TAG_BYTES:
            raise VerificationError("the file has been cut short, inside its first segment")
        with FileCipher(key, header.tobytes(), aad, registry.host_for(device)) as trial:
            run = Run(0, segment.reshape(1, -1), len(start) <= key.segment_size)
            if not trial.accepts(run):
                continue
        return FileCipher(key, reader.read(key.header_size), aad, device)
    if bytes(reader.peek(8)) in (b"Salted__", b"U2FsdGVk"):
        raise VerificationError("the file is in the openssl format, not in Tink's")
    if reader.at_end():
        raise VerificationError("the file is empty")
    raise VerificationError(
        "the key or the associated data is wrong, or the file is damaged or not in Tink's format"
    )


def decrypt(reader: Reader, cipher: FileCipher, room: Callable[[int], Array]) -> Iterator[Array]:
    """Yield authenticated plaintext, each part in the flat array that ``room(size)`` gave."""
    key = cipher.parameters
    for run in _runs(chunks_of(reader, cipher.gpu), key.segment_size, key.header_size):
        if run.rows.shape[1] < TAG_BYTES:
            raise VerificationError(
                f"segment {run.first} has no whole tag: the file has been cut short or added to"
            )
        target = room(run.rows.size - TAG_BYTES * len(run.rows))
        cipher.unseal(target, run)
        yield target


def plaintext_size(key: StreamingKey, bytes_after_header: int) -> int:
    """For a file that is good. One that is not still has room for the segments before its fault."""
    whole, rest = divmod(key.header_size + bytes_after_header, key.segment_size)
    return bytes_after_header - TAG_BYTES * whole - min(rest, TAG_BYTES)
