"""Reading any part of a Tink file, from only the segments that hold it."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import BinaryIO

import numpy as np

from modulon.aes.backends import cpu_files
from modulon.aes.backends.cpu_files import Range
from modulon.aes.backends.key import Bytes, wipe
from modulon.aes.formats import tink
from modulon.aes.formats.keyset import Keyset
from modulon.aes.formats.tink import TAG_BYTES, Segments
from modulon.device import arrays, host_copies, pipeline, registry
from modulon.device.array_types import DeviceArray
from modulon.device.base import Device
from modulon.device.pipeline import Stage, Steps
from modulon.errors import InputError
from modulon.io import files


@dataclass
class _Run:
    """Consecutive segments of one length, and the ranges that are wanted from them."""

    first: int
    stop: int
    ranges: list[Range] = field(default_factory=list)


class SeekableFile:
    """A Tink file that lies from the present position of a seekable `file` to its end.

    Nothing authenticates a file's size, and one that is cut between two segments has no bad tag
    before its end. So opening checks the last segment, as well as the first. Threads may share it.
    """

    def __init__(
        self, file: BinaryIO, name: str, keyset: Keyset, aad: bytes, device: Device | None = None
    ) -> None:
        self.name, self._file, self._lock = name, file, threading.Lock()
        self._is_plain, self._start = files.plain_descriptor(file) is not None, file.tell()
        file.seek(0, os.SEEK_END)
        self._file_size = file.tell() - self._start
        self._latest: tuple[int, Bytes] | None = None
        with tink.naming_errors(name):
            self._cipher = cipher = tink.find_cipher(
                self._first_bytes, keyset, aad, registry.get_or_host(device)
            )
            self.layout = cipher.layout
            self._count = -(-self._file_size // self.layout.segment_size)
            if self._count > 1:
                cipher.verify(self._segments(self._count - 1, self._count, Stage()))
        self.size = self._file_size - self.layout.header_size - TAG_BYTES * self._count
        """The bytes of plaintext."""

    def close(self) -> None:
        """Wipe the file's key. The file object is the caller's to close."""
        self._cipher.wipe()
        self._latest = None

    def read(self, offset: int, count: int) -> bytes:
        """Return up to `count` bytes from `offset` on. Short reads share the latest segment."""
        count = min(count, self.size - offset)
        if count <= 0:
            return b""
        number = self.layout.segment_of(offset)
        if self.layout.segment_of(offset + count - 1) == number:
            return self._plaintext_of(number, offset, count).tobytes()
        target = np.empty(count, np.uint8)
        self.read_into([(offset, target)], None)
        return target.tobytes()

    def read_into(self, ranges: Sequence[Range], device: Device | None) -> None:
        """Fill each range's array, wherever it lives, by decrypting on `device` or else the CPU.

        All of them are complete and authentic on return. After any error they hold zeros.
        """
        device = device or self._cipher.host
        for offset, target in ranges:
            if not 0 <= offset <= self.size - target.size:
                raise InputError(f"{self.name} has no {target.size:,} bytes at {offset:,}")
        for gpu in {target.device for _, target in ranges if isinstance(target, DeviceArray)}:
            gpu.wait()  # their memory may be in use on the caller's queue until then
        try:
            with tink.naming_errors(self.name):
                if not self._read_natively(ranges, device):
                    most = max(pipeline.chunk_bytes(device) // self.layout.segment_size, 1)
                    runs = self._runs(ranges, most)
                    pipeline.run(device, (partial(self._decrypt, run, device) for run in runs))
        except BaseException:
            for _, target in ranges:
                wipe(target)
            raise

    def _read_natively(self, ranges: Sequence[Range], device: Device) -> bool:
        """Let the CPU's threads read and decrypt in one pass, if that suits the call."""
        if not (self._is_plain and cpu_files.suits(device, self.layout.segment_size, ranges)):
            return False
        failed = self._cipher.read_ranges(self._file.fileno(), self._start, self._file_size, ranges)
        if failed is not None:  # this raises the error that names the cause, unless it has passed
            self._cipher.verify(self._segments(failed, failed + 1, Stage()))
        return failed is None

    def _runs(self, ranges: Sequence[Range], most: int) -> Iterator[_Run]:
        """Cut the ranges into runs of at most so many segments, so that none is read twice."""
        layout, last = self.layout, self._count - 1
        run, limit = _Run(0, 0), 0
        for offset, target in sorted(ranges, key=lambda wanted: wanted[0]):
            while target.size:
                number = layout.segment_of(offset)
                if not run.first <= number <= min(run.stop, limit - 1):
                    yield from [run] if run.ranges else []
                    run = _Run(number, number + 1)
                    limit = number + 1 if number in (0, last) else min(number + most, last)
                count = min(layout.plaintext_start(limit) - offset, target.size)
                run.ranges.append((offset, target[:count]))
                offset, target = offset + count, target[count:]
                run.stop = max(run.stop, layout.segment_of(offset - 1) + 1)
        yield from [run] if run.ranges else []

    def _decrypt(self, run: _Run, device: Device, stage: Stage) -> Steps:
        start, (_, whole) = self.layout.plaintext_start(run.first), run.ranges[0]
        size = min(self.layout.plaintext_start(run.stop), self.size) - start
        on_host = device is self._cipher.host
        if on_host and run.stop == run.first + 1 and whole.size < size:
            yield
            yield
            for offset, target in run.ranges:  # a later read may want the rest of the segment
                arrays.assign(target, self._plaintext_of(run.first, offset, target.size))
            return
        segments = self._segments(run.first, run.stop, stage)
        counters = stage.hold(self._cipher.counters(segments), "counters")
        yield
        # A GPU's kernels are slow on memory that is not aligned, and its copies are not.
        direct = on_host and isinstance(whole, np.ndarray) and whole.size == size
        plaintext = whole if direct else stage.scratch(size)
        places = [
            (target, slice(offset - start, offset - start + target.size))
            for offset, target in run.ranges
            if target is not plaintext
        ]
        stays = all(arrays.home_of(target) is device for target, _ in places)
        with self._cipher.decrypting(plaintext, segments, counters, device, stage):
            for target, place in places if stays else ():
                arrays.assign(target, plaintext[place])
            fetched = None if stays else stage.fetch(plaintext)
            yield
        if fetched is not None:
            for target, place in places:
                if isinstance(target, DeviceArray):
                    arrays.assign(target, fetched[place])
                else:
                    stage.deliver(target, fetched[place])

    def _plaintext_of(self, number: int, offset: int, count: int) -> Bytes:
        """Return some plaintext that lies within one segment, and keep that segment."""
        latest = self._latest
        if latest is None or latest[0] != number:
            with tink.naming_errors(self.name):
                latest = number, self._cipher.decrypt(self._segments(number, number + 1, Stage()))
            self._latest = latest
        skipped = offset - self.layout.plaintext_start(number)
        return latest[1][skipped : skipped + count]

    def _segments(self, first: int, stop: int, stage: Stage) -> Segments:
        """Read segments of one length."""
        start = max(first * self.layout.segment_size, self.layout.header_size)
        end = min(stop * self.layout.segment_size, self._file_size)
        data = stage.buffer(end - start)
        finish = self._start_read(start, data)

        def require_all() -> None:
            if finish() < data.size:
                raise tink.BadFileError("the file has been cut short since it was opened")

        stage.defer(require_all)
        return Segments(first, data.reshape(stop - first, -1), stop == self._count)

    def _first_bytes(self, count: int) -> memoryview:
        data = np.empty(min(count, self._file_size), np.uint8)
        return data[: self._start_read(0, data)()].data

    def _start_read(self, offset: int, target: Bytes) -> Callable[[], int]:
        """Begin to fill `target` from the file, and return what then counts the bytes read."""
        if self._is_plain:
            return host_copies.start_read(self._file.fileno(), self._start + offset, target)
        with self._lock:
            self._file.seek(self._start + offset)
            count = files.read_into(self._file, target.data)
        return lambda: count
