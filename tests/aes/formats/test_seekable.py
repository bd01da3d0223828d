"""Random access to Tink's files, and the truncation trap."""

import inspect
import io
import itertools
import os
import subprocess
import sys
from random import Random

import numpy as np
import pytest
from aes_support import noise
from hypothesis import given, settings
from hypothesis import strategies as st

import modulon
from modulon import aes
from modulon.aes.backends import cpu_files
from modulon.aes.formats import streams
from modulon.aes.formats.encrypted_files import encrypt_parts
from modulon.aes.formats.seekable import SeekableFile
from modulon.device import arrays, cpu, host_copies, pipeline, registry

SEGMENT, HEADER = 64, 24
KEY = aes.Keyset.generate(128, SEGMENT)
DATA = noise(1500)


def sealed(data):
    file = io.BytesIO()
    aes.encrypt_array(data, file, KEY, b"aad")
    return file.getvalue()


SEALED = sealed(DATA)


class Watched(io.BytesIO):
    """A file that notes which segments are read."""

    segments = ()

    def readinto(self, buffer):
        start = self.tell()
        self.segments += tuple(range(start // SEGMENT, (start + len(buffer) - 1) // SEGMENT + 1))
        return super().readinto(buffer)


def opened(content=SEALED):
    return SeekableFile(io.BytesIO(content), "the file", KEY, b"aad")


@pytest.fixture(autouse=True)
def short_chunks(monkeypatch):
    monkeypatch.setattr(pipeline, "CHUNK_BYTES", 4 * SEGMENT)
    monkeypatch.setattr(streams, "CHUNK_BYTES", 4 * SEGMENT)


def test_every_size_is_found():
    for size in range(130):
        file = opened(sealed(DATA[:size]))
        assert (file.size, file.read(0, 200)) == (size, DATA[:size])


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, len(DATA)), st.integers(0, 700)), max_size=5))
def test_any_ranges_are_read(spans):
    file, expected = opened(), [DATA[start : start + count] for start, count in spans]
    ranges = [
        (span[0], np.ones(len(part), np.uint8)) for span, part in zip(spans, expected, strict=True)
    ]
    file.read_into(ranges, None)
    assert [target.tobytes() for _, target in ranges] == expected
    assert [file.read(*span) for span in spans] == expected


@pytest.mark.parametrize("stays", [True, False])
def test_ranges_are_read_through_any_device(device, stays, tmp_path):
    where, cuts = registry.get(device), [0, 3, 3, 24, 700, 701, 1499, 1500]
    (tmp_path / "file").write_bytes(b"before" + SEALED)
    ranges = [
        (start, arrays.empty(where if stays else None, (stop - start,), np.uint8))
        for start, stop in itertools.pairwise(cuts)
    ]
    with (tmp_path / "file").open("rb") as file:
        file.read(6)
        SeekableFile(file, "the file", KEY, b"aad").read_into(ranges[::-1], where)
    assert b"".join(arrays.move(target, None).tobytes() for _, target in ranges) == DATA


def test_only_the_segments_of_a_range_are_read_and_once_each():
    watched = Watched(SEALED)
    file = SeekableFile(watched, "the file", KEY, b"aad")
    watched.segments = ()
    file.read_into([(start, np.empty(50, np.uint8)) for start in (500, 550, 600, 1200)], None)
    assert sorted(watched.segments) == [10, 11, 12, 13, 14, 25, 26]
    watched.segments = ()
    assert [file.read(start, 2) for start in (100, 104)] == [DATA[100:102], DATA[104:106]]
    assert watched.segments == (2,)


def test_a_file_of_any_other_length_does_not_open():
    content = sealed(DATA[:168])  # exactly four segments
    for changed in [
        *(content[:size] for size in range(len(content))),
        content + b"\0",
        content + bytes(16),
    ]:
        with pytest.raises(modulon.VerificationError, match="cannot decrypt the file"):
            opened(changed)


@pytest.mark.parametrize("number", [1, 14, 30])
def test_a_damaged_segment_is_named_and_leaves_zeros(device, number):
    content, where = bytearray(SEALED), registry.get(device)
    content[number * SEGMENT + 5] ^= 1
    ranges = [(start, arrays.move(np.ones(750, np.uint8), where)) for start in (0, 750)]
    with pytest.raises(modulon.VerificationError, match=f"segment {number} fails"):
        opened(content).read_into(ranges, where)
    assert not any(arrays.move(target, None).any() for _, target in ranges)


def test_a_file_that_is_cut_while_open_is_refused(tmp_path):
    (tmp_path / "file").write_bytes(SEALED)
    with (tmp_path / "file").open("rb") as source:
        file = SeekableFile(source, "the file", KEY, b"aad")
        os.truncate(tmp_path / "file", 10 * SEGMENT)
        with pytest.raises(modulon.VerificationError, match="cut short since"):
            file.read(0, len(DATA))


def test_parts_from_any_device_make_one_file(device):
    where, file, cuts = registry.get(device), io.BytesIO(), [0, 0, 5, 24, 900, 901, 1500, 1500]
    data = np.frombuffer(DATA, np.uint8)
    parts = [
        arrays.move(data[start:stop], where if number % 3 else None)
        for number, (start, stop) in enumerate(itertools.pairwise(cuts))
    ]
    encrypt_parts(iter(parts), file, KEY, b"aad", where, None)
    assert opened(file.getvalue()).read(0, 2000) == DATA


@pytest.mark.parametrize(("segment_size", "size"), [(64, 1500), (70_001, 300_000), (4096, 8136)])
def test_the_threads_that_read_a_file_fill_any_ranges(
    fast_device, monkeypatch, tmp_path, segment_size, size
):
    """The second has segments of more than one piece, and the third a last segment that is full."""
    monkeypatch.setattr(cpu_files, "SEGMENT_SIZES", [segment_size])
    key, data, random = aes.Keyset.generate(128, segment_size), noise(size), Random(size)
    aes.encrypt_array(data, tmp_path / "sealed", key)
    (tmp_path / "file").write_bytes(b"before" + (tmp_path / "sealed").read_bytes())
    for n_cuts in (0, 1, 6, 40):
        cuts = itertools.pairwise(sorted([0, size, *random.sample(range(size), n_cuts)]))
        spans = [span for number, span in enumerate(cuts) if number % 4 != 3][::-1]
        # Each target has a byte at either end that must stay as it is.
        targets = [np.full(stop - start + 2, 7, np.uint8) for start, stop in spans]
        with (tmp_path / "file").open("rb") as source:
            source.read(6)
            ranges = [(span[0], target[1:-1]) for span, target in zip(spans, targets, strict=True)]
            SeekableFile(source, "file", key, b"").read_into(ranges, registry.get(fast_device))
        assert [*map(bytes, targets)] == [b"\7" + data[start:stop] + b"\7" for start, stop in spans]
    if fast_device == "cpu" and inspect.ismodule(cpu.native()):  # an emulator lacks the file
        assert "read_segments" in modulon.last_kernel()


@pytest.mark.parametrize("place", [0, 47, 48, 63])
def test_the_threads_that_read_a_file_check_each_tag(monkeypatch, tmp_path, place):
    monkeypatch.setattr(cpu_files, "SEGMENT_SIZES", [SEGMENT])
    content, out = bytearray(SEALED), np.ones(len(DATA), np.uint8)
    content[9 * SEGMENT + place] ^= 128
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(modulon.VerificationError, match="segment 9 fails"):
        aes.decrypt_array(tmp_path / "file", KEY, b"aad", out=out)
    assert not out.any()


def test_a_file_object_that_reads_in_its_own_way_is_asked(tmp_path, monkeypatch):
    class Inverting(io.BufferedReader):
        def readinto(self, buffer):
            count = super().readinto(buffer)
            np.frombuffer(buffer, np.uint8)[:count] ^= 255
            return count

    monkeypatch.setattr(host_copies, "GRAIN_BYTES", 10)
    (tmp_path / "file").write_bytes(bytes(byte ^ 255 for byte in SEALED))
    plain = io.BytesIO()
    with Inverting(io.FileIO(tmp_path / "file")) as file:
        assert aes.decrypt_array(file, KEY, b"aad").tobytes() == DATA
        file.seek(0)
        aes.decrypt_file(file, plain, KEY, b"aad")
    assert plain.getvalue() == DATA


def test_a_file_is_written_as_the_interpreter_exits(tmp_path):
    script = (
        "import atexit; from modulon import aes; key = aes.Keyset.generate(); key.save('new')\n"
        "atexit.register(aes.encrypt_array, bytes(3 << 20), 'file', key)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert aes.decrypt_array(tmp_path / "file", tmp_path / "new").tobytes() == bytes(3 << 20)
