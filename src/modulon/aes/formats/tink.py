"""Tink's AES-GCM-HKDF streaming AEAD.

A file is a header (its own length, a salt, a nonce prefix) and then GCM segments, each followed by
its tag. Every segment but the last ends at a multiple of the segment size. A segment's IV holds its
number and whether it is the last, so none can be moved, dropped or added.
"""

import hmac
import secrets
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from modulon.aes.backends import backend_for, columns
from modulon.aes.backends.key import Bytes
from modulon.aes.backends.protocol import FIRST_COUNT, Counters, Job, as_row
from modulon.aes.formats import streams
from modulon.aes.formats.keyset import Keyset, StreamingKey
from modulon.aes.formats.streams import Reader, Writer
from modulon.aes.modes.cipher import Cipher
from modulon.aes.modes.gcm_rows import BadTagError, GcmRows
from modulon.aes.reference import BLOCK
from modulon.device import arrays, registry
from modulon.device.array_types import Array, DeviceArray
from modulon.device.base import Device
from modulon.errors import InputError, VerificationError

TAG_BYTES = 16
MAX_SEGMENTS = 2**32
_PREFIX_BYTES = 7
_NO_AAD = as_row(b"")

Read: TypeAlias = Callable[[int], tuple[Array, bool]]
"""A function that gives up to so many bytes, valid until its next call, and a flag for the end."""


class Segments(NamedTuple):
    """Consecutive segments of one length, as the rows of an array."""

    first: int
    """The number of the first one in its file."""
    rows: Array
    ends_file: bool


class SegmentLayout:
    """Where the header and the segments lie, in the files of one key."""

    def __init__(self, key: StreamingKey) -> None:
        self.header_size = 1 + key.derived_size + _PREFIX_BYTES
        self.segment_size = key.segment_size

    def plaintext_size(self, bytes_after_header: int) -> int:
        """Count a good file's plaintext. For a bad one, count at least up to its fault."""
        whole, rest = divmod(self.header_size + bytes_after_header, self.segment_size)
        return bytes_after_header - TAG_BYTES * whole - min(rest, TAG_BYTES)

    def peek_first(self, reader: Reader) -> tuple[bytes, Segments]:
        """Return a file's header and first segment, which the reader will give again."""
        start = np.frombuffer(reader.peek(self.segment_size + 1), np.uint8)
        segment = start[self.header_size : self.segment_size]
        if len(segment) < TAG_BYTES:
            raise VerificationError("the file has been cut short, inside its first segment")
        first = Segments(0, segment.reshape(1, -1), len(start) <= self.segment_size)
        return start[: self.header_size].tobytes(), first

    def cut(self, read: Read, *, with_tags: bool) -> Iterator[Segments]:
        """Cut a plaintext, or `with_tags` the bytes after a header, into segments.

        The first segment is shorter than the others by the header.
        """
        size = self.segment_size if with_tags else self.segment_size - TAG_BYTES
        first, length, count = 0, size - self.header_size, 1
        while True:
            data, is_last = read(count * length)
            whole = data.size // length
            rest = data[whole * length :]
            has_short_end = is_last and (rest.size > 0 or whole == 0)
            if whole:
                rows = data[: whole * length].reshape(whole, length)
                yield Segments(first, rows, is_last and not has_short_end)
            if has_short_end:
                yield Segments(first + whole, rest.reshape(1, rest.size), True)
            if is_last:
                return
            first, length, count = first + whole, size, max(streams.CHUNK_BYTES // size, 1)

    @staticmethod
    def j0s(prefix: bytes, segments: Segments) -> Counters:
        """Return GCM's first counter block for each segment: its 12-byte IV, and then 1."""
        count = len(segments.rows)
        if segments.first + count > MAX_SEGMENTS:
            raise InputError("a file has at most 2**32 segments: use a key with larger segments")
        numbers = np.arange(segments.first, segments.first + count).astype(">u4")
        blocks = np.zeros((count, BLOCK), np.uint8)
        blocks[:, :7] = as_row(prefix)
        blocks[:, 7:11] = numbers.view(np.uint8).reshape(count, 4)
        blocks[-1, 11] = segments.ends_file
        blocks[:, 12:] = as_row(FIRST_COUNT)
        return Counters(blocks, inc32=True)


class FileCipher(Cipher):
    """GCM under the key and the nonce prefix that one file's header gives.

    On the host the kernels skip over the tags between segments. A GPU's kernels need rows without
    gaps, so there the texts and the tags are copied apart.
    """

    def __init__(self, key: StreamingKey, header: bytes, aad: bytes, device: Device) -> None:
        salt, self._prefix = header[1:-_PREFIX_BYTES], header[-_PREFIX_BYTES:]
        self.layout, self.device = SegmentLayout(key), device
        super().__init__(hkdf(key.hash_name, key.material, salt, aad, key.derived_size))

    def _gcm(self, target: Array, source: Array, segments: Segments) -> GcmRows:
        job = Job(self.device, self._key, target, source)
        return GcmRows(job, self.layout.j0s(self._prefix, segments), _NO_AAD)

    def encrypt(self, target: Bytes, segments: Segments) -> None:
        """Write each segment's ciphertext and then its tag."""
        source = arrays.move(segments.rows, self.device)
        rows = target.reshape(len(source), -1)
        if not isinstance(source, DeviceArray):
            rows[:, -TAG_BYTES:] = self._gcm(rows[:, :-TAG_BYTES], source, segments).encrypt()
            return
        gpu = source.device
        texts, tagged = gpu.empty(source.shape, np.uint8), gpu.empty(rows.shape, np.uint8)
        tags = self._gcm(texts, source, segments).encrypt()
        columns.put(tagged, 0, texts)
        columns.put(tagged, texts.shape[1], arrays.move(tags, gpu))
        gpu.copy(rows, tagged)

    def accepts(self, segments: Segments) -> bool:
        """Whether the tags are good."""
        texts, tags = self._texts_and_tags(segments)
        try:
            self._gcm(texts, texts, segments).verify(tags)
        except BadTagError:
            return False
        return True

    def decrypt(self, target: Array, segments: Segments) -> None:
        texts, tags = self._texts_and_tags(segments)
        try:
            self._gcm(target.reshape(texts.shape), texts, segments).decrypt(tags, in_place=False)
        except BadTagError as error:
            raise VerificationError(
                f"segment {segments.first + error.index} fails its check: "
                "the file has been changed, cut short or added to"
            ) from None

    def _texts_and_tags(self, segments: Segments) -> tuple[Array, Array]:
        rows, length = arrays.move(segments.rows, self.device), segments.rows.shape[1] - TAG_BYTES
        if isinstance(rows, DeviceArray):
            return columns.take(rows, 0, length), columns.take(rows, length, length + TAG_BYTES)
        return rows[:, :length], rows[:, length:]


def hkdf(hash_name: str, material: bytes, salt: bytes, info: bytes, size: int) -> bytes:
    """Derive a key as RFC 5869 does."""
    pseudorandom_key, block, output = hmac.digest(salt, material, hash_name), b"", b""
    while len(output) < size:
        counter = bytes([len(output) // len(pseudorandom_key) + 1])
        block = hmac.digest(pseudorandom_key, block + info + counter, hash_name)
        output += block
    return output[:size]


def chunks_of(reader: Reader, device: Device) -> Read:
    """Read a file into the kind of memory that suits `device`, unless a segment is very long."""
    buffer: Bytes = np.empty(0, np.uint8)

    def read(size: int) -> tuple[Array, bool]:
        nonlocal buffer
        if len(buffer) < size:
            is_long = size > streams.CHUNK_BYTES
            buffer = np.empty(size, np.uint8) if is_long else backend_for(device).input_buffer(size)
        return reader.read_into(buffer[:size]), reader.at_end()

    return read


def encrypt(read: Read, writer: Writer, keyset: Keyset, aad: bytes, device: Device) -> None:
    key = keyset._primary()
    layout = SegmentLayout(key)
    header = bytes([layout.header_size]) + secrets.token_bytes(layout.header_size - 1)
    with FileCipher(key, header, aad, device) as cipher:
        writer.write(header)
        for segments in layout.cut(read, with_tags=False):
            target = writer.buffer(segments.rows.size + TAG_BYTES * len(segments.rows))
            cipher.encrypt(target, segments)
            writer.write(target)


def open_file(reader: Reader, keyset: Keyset, aad: bytes, device: Device) -> FileCipher:
    """Read the header, and find the key under which the first segment is good."""
    for key in keyset._keys:
        layout = SegmentLayout(key)
        if reader.peek(1) != bytes([layout.header_size]):
            continue
        header, first = layout.peek_first(reader)
        with FileCipher(key, header, aad, registry.host_for(device)) as trial:
            if trial.accepts(first):
                return FileCipher(key, reader.read(len(header)), aad, device)
    if bytes(reader.peek(8)) in (b"Salted__", b"U2FsdGVk"):
        raise VerificationError("the file is in the openssl format, not in Tink's")
    if reader.at_end():
        raise VerificationError("the file is empty")
    raise VerificationError(
        "the key or the associated data is wrong, or the file is damaged or not in Tink's format"
    )


def decrypt(
    reader: Reader, cipher: FileCipher, buffer_for: Callable[[int], Array]
) -> Iterator[Array]:
    """Yield authenticated plaintext, each part in the flat array that ``buffer_for(size)`` gave."""
    for segments in cipher.layout.cut(chunks_of(reader, cipher.device), with_tags=True):
        if segments.rows.shape[1] < TAG_BYTES:
            raise VerificationError(
                f"segment {segments.first} has no whole tag: "
                "the file has been cut short or added to"
            )
        target = buffer_for(segments.rows.size - TAG_BYTES * len(segments.rows))
        cipher.decrypt(target, segments)
        yield target
