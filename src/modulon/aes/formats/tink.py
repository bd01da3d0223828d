"""Tink's AES-GCM-HKDF streaming AEAD.

A file is a header (its own length, a salt, a nonce prefix) and then GCM segments, each followed by
its tag. Every segment but the last ends at a multiple of the segment size. A segment's IV holds its
number and whether it is the last, so none can be moved, dropped or added.
"""

import hmac
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from modulon.aes.backends import columns, cpu_files
from modulon.aes.backends.key import Bytes
from modulon.aes.backends.protocol import FIRST_COUNT, Counters, Job, as_row
from modulon.aes.formats import streams
from modulon.aes.formats.keyset import Keyset
from modulon.aes.formats.streaming_key import StreamingKey
from modulon.aes.formats.streams import Reader, Writer
from modulon.aes.modes.cipher import Cipher
from modulon.aes.modes.gcm_rows import BadTagError, GcmRows
from modulon.aes.reference import BLOCK
from modulon.device import arrays, pipeline, registry
from modulon.device.array_types import Array, DeviceArray, on_host
from modulon.device.base import Device
from modulon.device.pipeline import Stage, Steps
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

    def plaintext_size(self) -> int:
        """Count the plaintext in rows that end in their tags."""
        return max(self.rows.size - TAG_BYTES * len(self.rows), 0)


class SegmentLayout:
    """Where the header and the segments lie, in the files of one key."""

    def __init__(self, key: StreamingKey) -> None:
        self.header_size = 1 + key.derived_size + _PREFIX_BYTES
        self.segment_size = key.segment_size

    def segment_of(self, offset: int) -> int:
        """Return the number of the segment that holds a byte of the plaintext."""
        return (offset + self.header_size) // (self.segment_size - TAG_BYTES)

    def plaintext_start(self, number: int) -> int:
        """Count the plaintext before a segment."""
        return max(number * (self.segment_size - TAG_BYTES) - self.header_size, 0)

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


class BadFileError(VerificationError):
    """A reason why a file cannot be decrypted, which does not yet name the file."""


@contextmanager
def naming_errors(name: str) -> Iterator[None]:
    """Make the reason why a file cannot be decrypted begin with its name."""
    try:
        yield
    except BadFileError as error:
        raise VerificationError(f"cannot decrypt {name}: {error}") from None


class FileCipher(Cipher):
    """GCM under the key and the nonce prefix that one file's header gives.

    On the host the kernels skip over the tags between segments. A GPU's kernels need rows without
    gaps, so there the texts and the tags are copied apart.
    """

    def __init__(self, key: StreamingKey, header: bytes, aad: bytes, device: Device) -> None:
        salt, self._prefix = header[1:-_PREFIX_BYTES], header[-_PREFIX_BYTES:]
        self.key, self.header, self.layout = key, header, SegmentLayout(key)
        self.host = registry.host_for(device)
        """Where the methods that take no device run."""
        super().__init__(hkdf(key.hash_name, key.material, salt, aad, key.derived_size))

    @classmethod
    def for_new_file(cls, keyset: Keyset, aad: bytes, device: Device) -> Self:
        """Make a cipher with a new header, under the primary key."""
        key = keyset._primary()
        size = SegmentLayout(key).header_size
        return cls(key, bytes([size]) + secrets.token_bytes(size - 1), aad, device)

    def counters(self, segments: Segments) -> Bytes:
        """Return GCM's first counter block for each segment: its 12-byte IV, and then 1."""
        count = len(segments.rows)
        if segments.first + count > MAX_SEGMENTS:
            raise InputError("a file has at most 2**32 segments: use a key with larger segments")
        numbers = np.arange(segments.first, segments.first + count).astype(">u4")
        blocks = np.zeros((count, BLOCK), np.uint8)
        blocks[:, :7] = as_row(self._prefix)
        blocks[:, 7:11] = numbers.view(np.uint8).reshape(count, 4)
        blocks[-1, 11] = segments.ends_file
        blocks[:, 12:] = as_row(FIRST_COUNT)
        return blocks

    def encrypt(self, target: Bytes, segments: Segments) -> None:
        """Write each segment's ciphertext and then its tag, on the host."""
        self.encrypt_rows(target, segments.rows, self.counters(segments), self.host)

    def encrypt_rows(self, target: Array, rows: Array, counters: Array, device: Device) -> None:
        """Do as `encrypt` does, with arrays that are on `device`."""
        tagged, length = target.reshape(len(rows), rows.shape[1] + TAG_BYTES), rows.shape[1]
        if isinstance(tagged, DeviceArray):
            texts = tagged.device.empty(rows.shape, np.uint8)
            tags = self._gcm(texts, rows, counters, device).encrypt()
            columns.put(tagged, 0, texts)
            columns.put(tagged, length, arrays.move(tags, device))
        else:
            tagged[:, length:] = self._gcm(tagged[:, :length], rows, counters, device).encrypt()

    def verify(self, segments: Segments) -> None:
        """Check the tags on the host, without decrypting."""
        with _naming_segments(segments):
            texts, tags = _texts_and_tags(segments.rows)
            self._gcm(texts, texts, self.counters(segments), self.host).verify(tags)

    def decrypt(self, segments: Segments) -> Bytes:
        """Return the authentic plaintext, decrypted on the host."""
        target = np.empty(segments.plaintext_size(), np.uint8)
        with self.decrypting(target, segments, self.counters(segments), self.host, Stage()):
            return target

    @contextmanager
    def decrypting(
        self, target: Array, segments: Segments, counters: Array, device: Device, stage: Stage
    ) -> Iterator[None]:
        """Queue the decryption of what a stage holds. The end of the block checks the tags."""
        with _naming_segments(segments):
            texts, tags = _texts_and_tags(stage.send(segments.rows))
            gcm = self._gcm(target.reshape(texts.shape), texts, stage.send(counters), device)
            with gcm.decrypting(tags):
                yield

    def read_ranges(
        self, descriptor: int, start: int, size: int, ranges: Sequence[cpu_files.Range]
    ) -> int | None:
        """Call `cpu_files.read_ranges` on the file that has `size` bytes from `start` on."""
        place = descriptor, start, size, self.layout.segment_size
        return cpu_files.read_ranges(self._key, self.header, *place, ranges)

    def _gcm(self, target: Array, source: Array, counters: Array, device: Device) -> GcmRows:
        job = Job(device, self._key, target, source)
        return GcmRows(job, Counters(counters, inc32=True), _NO_AAD)


def _texts_and_tags(rows: Array) -> tuple[Array, Array]:
    length = rows.shape[1] - TAG_BYTES
    if isinstance(rows, DeviceArray):
        return columns.take(rows, 0, length), columns.take(rows, length, length + TAG_BYTES)
    return rows[:, :length], rows[:, length:]


@contextmanager
def _naming_segments(segments: Segments) -> Iterator[None]:
    """Refuse segments that have no room for a tag, and name the one whose tag is wrong."""
    if segments.rows.shape[1] < TAG_BYTES:
        raise BadFileError(
            f"segment {segments.first} has no whole tag: the file has been cut short or added to"
        )
    try:
        yield
    except BadTagError as error:
        raise BadFileError(
            f"segment {segments.first + error.index} fails its check: "
            "the file has been changed, cut short or added to"
        ) from None


def hkdf(hash_name: str, material: bytes, salt: bytes, info: bytes, size: int) -> bytes:
    """Derive a key as RFC 5869 does."""
    pseudorandom_key, block, output = hmac.digest(salt, material, hash_name), b"", b""
    while len(output) < size:
        counter = bytes([len(output) // len(pseudorandom_key) + 1])
        block = hmac.digest(pseudorandom_key, block + info + counter, hash_name)
        output += block
    return output[:size]


def chunks_of(reader: Reader) -> Read:
    """Read a file or a pipe into one buffer."""
    buffer: Bytes = np.empty(0, np.uint8)

    def read(size: int) -> tuple[Array, bool]:
        nonlocal buffer
        if len(buffer) < size:
            buffer = np.empty(size, np.uint8)
        return reader.read_into(buffer[:size]), reader.at_end()

    return read


def encrypt(read: Read, writer: Writer, keyset: Keyset, aad: bytes, device: Device) -> None:
    """Write a file. What `read` gives is on the host, or complete on `device`."""

    def task(segments: Segments, stage: Stage) -> Steps:
        rows = stage.hold(segments.rows)
        counters = stage.hold(cipher.counters(segments), "counters")
        yield
        target = stage.scratch(rows.size + TAG_BYTES * len(rows))
        cipher.encrypt_rows(target, stage.send(rows), stage.send(counters), device)
        fetched = stage.fetch(target)
        yield
        _write(writer, fetched, segments)

    with FileCipher.for_new_file(keyset, aad, device) as cipher:
        writer.write(cipher.header)
        pieces = cipher.layout.cut(read, with_tags=False)
        pipeline.run(device, (partial(task, piece) for piece in pieces), in_order=True)


def _write(writer: Writer, fetched: Bytes, segments: Segments) -> None:
    """Write from a stage's buffer. The last write must end before the pipeline gives that back."""
    writer.write(fetched)
    if segments.ends_file:
        writer.wait()


def find_cipher(
    first_bytes: Callable[[int], memoryview], keyset: Keyset, aad: bytes, device: Device
) -> FileCipher:
    """Find the key under which a file's first segment is good. The file itself names no key."""
    for key in keyset._keys:
        layout = SegmentLayout(key)
        if first_bytes(1) != bytes([layout.header_size]):
            continue
        start = np.frombuffer(first_bytes(layout.segment_size + 1), np.uint8)
        segment = start[layout.header_size : layout.segment_size].reshape(1, -1)
        if segment.size < TAG_BYTES:
            raise BadFileError("the file has been cut short, inside its first segment")
        cipher = FileCipher(key, start[: layout.header_size].tobytes(), aad, device)
        with suppress(BadFileError):
            cipher.verify(Segments(0, segment, len(start) <= layout.segment_size))
            return cipher
        cipher.wipe()
    if bytes(first_bytes(8)) in (b"Salted__", b"U2FsdGVk"):
        raise BadFileError("the file is in the openssl format, not in Tink's")
    if not first_bytes(1):
        raise BadFileError("the file is empty")
    raise BadFileError(
        "the key or the associated data is wrong, or the file is damaged or not in Tink's format"
    )


def open_stream(
    reader: Reader, keyset: Keyset, aad: bytes, device: Device
) -> tuple[FileCipher, Iterator[Segments]]:
    """Find a file's cipher, which the caller must wipe, and begin to read its segments in order."""
    with naming_errors(reader.name):
        cipher = find_cipher(reader.peek, keyset, aad, device)
    reader.read(len(cipher.header))  # which has been read ahead, so this cannot fail
    return cipher, cipher.layout.cut(chunks_of(reader), with_tags=True)


def decrypt(
    reader: Reader,
    sink: Writer | Callable[[Array], None],
    keyset: Keyset,
    aad: bytes,
    device: Device,
) -> None:
    """Read a file or a pipe in order, and pass on each part of the plaintext once it is checked.

    A function gets the part in the memory of `device`, and must have copied it when it returns.
    """

    def task(segments: Segments, stage: Stage) -> Steps:
        segments = segments._replace(rows=stage.hold(segments.rows))
        counters = stage.hold(cipher.counters(segments), "counters")
        yield
        target = stage.scratch(segments.plaintext_size())
        with cipher.decrypting(target, segments, counters, device, stage):
            part = stage.fetch(target) if isinstance(sink, Writer) else target
            yield
        if isinstance(sink, Writer):
            _write(sink, on_host(part), segments)
        else:
            sink(part)

    cipher, pieces = open_stream(reader, keyset, aad, device)
    with cipher, naming_errors(reader.name):
        pipeline.run(device, (partial(task, piece) for piece in pieces), in_order=True)
