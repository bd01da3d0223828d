"""``aes.open``, with the libraries that people will hand it to."""

import gc
import io
import json
import mmap
import os
import pickle
import signal
import subprocess
import sys
import tarfile
import traceback
import zipfile
from contextlib import closing, suppress
from types import SimpleNamespace

import numpy as np
import pytest
from aes_support import noise
from hypothesis import given, settings
from hypothesis import strategies as st
from support import optional_module
from tink_support import Tink, document, opened, sealed

from modulon import VerificationError, aes
from modulon.aes.formats import file_readers, file_writer, streams, tink
from modulon.errors import InputError, InputTypeError

KEY, PAGES = aes.Keyset.generate(128, 64), aes.Keyset.generate(256, 4096)
DATA = noise(1000)
EARLIER = b"the earlier file"
WRAPPERS = {
    "none": lambda file: file,
    "buffered": io.BufferedWriter,
    "text": lambda file: io.TextIOWrapper(file, "utf-8"),
    "both": lambda file: io.TextIOWrapper(io.BufferedWriter(file), "utf-8"),
}


@pytest.fixture(autouse=True, scope="module")
def small_buffers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streams, "CHUNK_BYTES", 200)
        patch.setattr(file_readers, "_BUFFER_BYTES", 100)
        patch.setattr(file_writer, "_BUFFER_BYTES", 30)
        yield


@pytest.fixture
def path(tmp_path):
    (tmp_path / "file").write_bytes(EARLIER)
    return tmp_path / "file"


def is_untouched(path):
    return path.read_bytes() == EARLIER and list(path.parent.iterdir()) == [path]


def pipe_of(data):
    """An object that has only `read`, as the body of a response may."""
    return SimpleNamespace(read=io.BytesIO(data).read)


def put(file, text):
    file.write(text if isinstance(file, io.TextIOBase) else text.encode())


def test_both_ways_with_tink_around_every_boundary():
    peer = Tink(json.dumps(document(KEY)))
    for length in range(330):
        target, theirs = io.BytesIO(), peer.encrypt(DATA[:length], b"aad")
        with aes.open(target, KEY, "wb", b"aad") as file:
            assert file.write(DATA[:length]) == length == file.tell()
        assert peer.decrypt(target.getvalue(), b"aad") == DATA[:length]
        assert len(target.getvalue()) == len(theirs)
        for source in (io.BytesIO(theirs), pipe_of(theirs)):
            with aes.open(source, KEY, aad=b"aad") as file:
                assert file.read() == DATA[:length] and file.tell() == length


@settings(max_examples=60)
@given(st.lists(st.integers(0, 450), max_size=8))
def test_writes_of_any_sizes(sizes):
    target, data = io.BytesIO(), np.frombuffer(noise(sum(sizes)), np.uint8)
    with aes.open(target, KEY, "wb") as file:
        for size in sizes:
            part = data[file.tell() : file.tell() + size].copy()
            file.write(part)
            part[:] = 0
    assert opened(target.getvalue(), KEY) == data.tobytes()


SEALED = sealed(DATA, KEY)
READS = st.tuples(st.sampled_from(["read", "readline", "readinto"]), st.integers(-1, 1100))
SEEKS = st.tuples(st.just("seek"), st.integers(0, 1100)) | st.tuples(
    st.just("seek"), st.integers(-1000, 5), st.just(os.SEEK_END)
)


@settings(max_examples=100)
@given(st.lists(READS | SEEKS, max_size=12))
def test_it_reads_as_a_plain_file_does(calls):
    def results(file):
        for name, *arguments in calls:
            buffer = bytearray(max(arguments[0], 0))
            yield getattr(file, name)(*[buffer] if name == "readinto" else arguments), buffer
            yield file.tell()

    with aes.open(io.BytesIO(SEALED), KEY) as file:
        assert list(results(file)) == list(results(io.BytesIO(DATA)))


def test_only_the_segments_that_are_read_are_decrypted_and_each_once(monkeypatch):
    data, numbers, decrypting = noise(50_000), [], tink.FileCipher.decrypting

    def counting(self, target, segments, *rest):
        numbers.extend(range(segments.first, segments.first + len(segments.rows)))
        return decrypting(self, target, segments, *rest)

    monkeypatch.setattr(tink.FileCipher, "decrypting", counting)
    with aes.open(io.BytesIO(sealed(data, PAGES)), PAGES) as file:
        file.seek(20_000)
        assert file.read(10) == data[20_000:20_010] and numbers == [4]
        for size in (7, 1000, 9000):
            file.seek(0)
            numbers.clear()
            assert b"".join(iter(lambda size=size: file.read(size), b"")) == data
            assert numbers == list(range(13))


def test_a_file_that_is_cut_or_added_to_has_no_clean_end():
    for changed in [*(SEALED[:cut] for cut in (0, 24, 40, 64, 128, 130, 640, -1)), SEALED + b"\0"]:
        with pytest.raises(VerificationError):
            aes.open(io.BytesIO(changed), KEY)
        received = bytearray()
        with pytest.raises(VerificationError), aes.open(pipe_of(changed), KEY) as file:
            while byte := file.read(1):
                received += byte
        assert DATA.startswith(received)


@pytest.mark.parametrize("source", [io.BytesIO, pipe_of])
def test_a_changed_segment_fails_every_time(source):
    changed = bytearray(SEALED)
    changed[10 * 64 + 3] ^= 1
    with aes.open(source(changed), KEY) as file:
        assert file.read(100) == DATA[:100]
        buffer = bytearray(900)
        for read in (lambda: file.readinto(buffer), file.read, lambda: file.read(900)):
            with pytest.raises(VerificationError, match="segment 10 "):
                read()
        assert not any(buffer[10 * 48 - 24 - 100 :])


def test_no_traceback_holds_an_array_over_freed_memory():
    file = aes.open(io.BytesIO(SEALED[:700] + bytes(16) + SEALED[716:]), KEY)
    with pytest.raises(VerificationError) as failure:
        file.read(900)
    for error in (failure.value, failure.value.__context__):
        for frame, _ in traceback.walk_tb(error.__traceback__):
            assert np.ndarray not in map(type, frame.f_locals.values())


def test_other_sources(path):
    path.write_bytes(b"front" + SEALED)
    with path.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        for source in (raw, mapped):
            source.seek(5)
            with aes.open(source, KEY) as file:
                assert (file.seek(-300, os.SEEK_END), file.read()) == (700, DATA[700:])
            assert not source.closed
    reading, writing = os.pipe()
    with os.fdopen(writing, "wb") as pipe, aes.open(pipe, KEY, "wb") as file:
        file.write(DATA)
    with os.fdopen(reading, "rb") as pipe, aes.open(pipe, KEY) as file:
        with pytest.raises(io.UnsupportedOperation, match="not seekable"):
            file.seek(1)
        assert file.read() == DATA


def test_nothing_leads_to_the_ciphertext(path):
    for mode in ("wb", "rb"):
        with aes.open(path, KEY, mode) as file:
            assert not hasattr(file, "name") and file.mode == mode
            with pytest.raises(io.UnsupportedOperation):
                file.fileno()
        with pytest.raises(ValueError, match="closed file"):
            file.write(b"a") if mode == "wb" else file.read()


def test_bad_arguments(path, tmp_path):
    key_path = tmp_path / "key.json"
    aes.Keyset.generate().save(key_path)
    for error, arguments in [
        (InputError, (path, KEY, "w")),
        (InputError, (path, KEY, "ab")),
        (InputError, (key_path, key_path, "wb")),
        (InputTypeError, (path, bytes(16), "wb")),
        (InputTypeError, (io.StringIO(), KEY)),
        (InputTypeError, (SEALED, KEY)),
        (InputTypeError, (3, KEY, "wb")),
        (VerificationError, (io.BytesIO(SEALED), PAGES)),
        (VerificationError, (pipe_of(SEALED), KEY, "rb", b"other")),
    ]:
        with pytest.raises(error):
            aes.open(*arguments)
    with pytest.raises(FileExistsError):
        aes.open(path, KEY, "wb", overwrite=False)
    with aes.open(io.BytesIO(SEALED), KEY) as file, pytest.raises(OSError, match="Invalid"):
        file.seek(-1001, os.SEEK_END)
    assert path.read_bytes() == EARLIER


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_closing_completes_the_file(path, wrap):
    with aes.open(path, KEY, "wb") as file:
        with wrap(file) as wrapper:
            put(wrapper, "first")
        assert is_untouched(path)
    assert opened(path.read_bytes(), KEY) == b"first"
    try:
        raise KeyError
    except KeyError:  # an exception that is older than the writer does not concern it
        with closing(wrap(aes.open(path, KEY, "wb"))) as wrapper:
            put(wrapper, "second")
    wrapper.close()
    assert opened(path.read_bytes(), KEY) == b"second"


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_an_exception_completes_nothing(path, wrap):
    def inside(target):
        with aes.open(target, KEY, "wb") as file, wrap(file) as wrapper:
            put(wrapper, "a" * 500)
            raise KeyError

    def after_closing(target):
        with aes.open(target, KEY, "wb") as file:
            wrap(file).close()
            raise KeyError

    def without_its_own_block(target):
        with closing(wrap(aes.open(target, KEY, "wb"))) as wrapper:
            put(wrapper, "a" * 500)
            raise KeyError

    def in_a_handler(target):
        wrapper = wrap(aes.open(target, KEY, "wb"))
        try:
            raise KeyError
        except KeyError:
            wrapper.close()

    for write in (inside, after_closing, without_its_own_block, in_a_handler):
        stream = io.BytesIO()
        for target in (path, stream):
            with pytest.raises(KeyError):
                write(target)
        assert is_untouched(path)
        with pytest.raises(VerificationError):
            opened(stream.getvalue(), KEY)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_the_garbage_collector_completes_nothing(path, wrap):
    stream = io.BytesIO()
    for target in (path, stream):
        wrapper = wrap(aes.open(target, KEY, "wb"))
        put(wrapper, "a" * 500)
        wrapper.flush()
        with pytest.warns(RuntimeWarning, match="never closed"):
            del wrapper
    assert is_untouched(path)
    with pytest.raises(VerificationError):
        opened(stream.getvalue(), KEY)
    with aes.open(path, KEY, "wb") as file:
        put(wrap(file), "kept")
    assert opened(path.read_bytes(), KEY) == b"kept"


@pytest.mark.parametrize("ending", [GeneratorExit, SystemExit])
@pytest.mark.parametrize("block", [lambda file: file, closing])
def test_an_exception_that_python_does_not_print_gets_a_warning(path, ending, block):
    with pytest.warns(RuntimeWarning, match=ending.__name__), pytest.raises(ending):  # noqa: SIM117
        with block(aes.open(path, KEY, "wb")):
            raise ending
    assert is_untouched(path)


def test_a_new_exception_is_not_taken_for_an_older_one_that_is_equal(path):
    class EqualError(Exception):
        __eq__, __hash__ = lambda self, other: True, None

    with pytest.raises(EqualError), closing(aes.open(path, KEY, "wb")):
        raise EqualError
    assert is_untouched(path)


@pytest.mark.parametrize("use", [lambda file: file.write(DATA), lambda file: file.close()])
def test_a_forked_process_does_not_use_its_parents_ivs(monkeypatch, use):
    stream = io.BytesIO()
    file = aes.open(stream, KEY, "wb")
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(OSError, match="the process that opened it"), closing(file):
        use(file)
    assert len(stream.getvalue()) == 24  # the header


def test_a_failed_write_that_is_ignored_completes_nothing():
    class Failing(io.BytesIO):
        failures = iter([False, False, True])

        def write(self, data):
            if next(self.failures, False):
                raise OSError("full")
            return super().write(data)

    stream = Failing()
    with pytest.raises(OSError, match="not completed"), aes.open(stream, KEY, "wb") as file:
        for _ in range(3):
            with suppress(OSError):
                file.write(DATA)
    with pytest.raises(VerificationError):
        opened(stream.getvalue(), KEY)


@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 9)", "pass"])
def test_a_process_that_ends_early_completes_nothing(path, ending):
    program = (
        "import io, os, sys; from modulon import aes\n"
        "file = io.BufferedWriter(aes.open(sys.argv[1], aes.Keyset.generate(), 'wb'))\n"
        f"file.write(bytes(3 << 20)); {ending}"
    )
    result = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert result.returncode == (0 if ending == "pass" else -signal.SIGKILL)
    assert path.read_bytes() == EARLIER and "Traceback" not in result.stderr


def both_ways(path, save, load):
    """Yield what `load` finds in a file that `save` wrote, with `aes.open` on either side."""
    with aes.open(path, PAGES, "wb") as file:
        save(file)
    yield load(io.BytesIO(opened(path.read_bytes(), PAGES)))
    save(plain := io.BytesIO())
    path.write_bytes(sealed(plain.getvalue(), PAGES))
    with aes.open(path, PAGES) as file:
        yield load(file)


ARRAY = np.arange(9000.0).reshape(3, -1)


def test_numpy(path):
    for save, load in [
        (lambda file: np.save(file, ARRAY), np.load),
        (lambda file: np.savez(file, a=[1], b=ARRAY), lambda file: np.load(file)["b"]),
        (lambda file: np.savez_compressed(file, b=ARRAY), lambda file: np.load(file)["b"]),
        (lambda file: pickle.dump(ARRAY, file, 5), pickle.load),
    ]:
        assert [found.tolist() for found in both_ways(path, save, load)] == [ARRAY.tolist()] * 2
    with aes.open(path, PAGES) as file, pytest.raises(OSError):
        np.fromfile(file)


def test_zipfile(path):
    def save(file):
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("a", noise(9000))
            archive.writestr("b", DATA, zipfile.ZIP_DEFLATED)

    assert list(both_ways(path, save, lambda file: zipfile.ZipFile(file).read("b"))) == [DATA] * 2
    with aes.open(io.BytesIO(sealed(b"short", KEY)), KEY) as file:
        assert not zipfile.is_zipfile(file)


def test_tarfile(path):
    def save(file):
        member = tarfile.TarInfo("inner.enc")
        member.size = len(SEALED)
        with tarfile.open(fileobj=file, mode="w") as archive:
            archive.addfile(member, io.BytesIO(SEALED))

    for mode in ("r", "r|"):

        def load(file, mode=mode):
            with tarfile.open(fileobj=file, mode=mode) as archive:
                return aes.open(archive.extractfile(archive.next()), KEY).read()

        assert list(both_ways(path, save, load)) == [DATA] * 2


@pytest.mark.parametrize("as_zip", [True, False])
def test_torch(path, as_zip):
    torch = optional_module("torch")
    tensors = {"w": torch.from_numpy(ARRAY).to(torch.bfloat16)}

    def save(file):
        torch.save(tensors, file, _use_new_zipfile_serialization=as_zip)

    assert [tensors["w"].equal(x["w"]) for x in both_ways(path, save, torch.load)] == [True] * 2


def test_parquet(path):
    arrow, parquet = optional_module("pyarrow"), optional_module("pyarrow.parquet")
    table = arrow.table({"a": ARRAY[0], "b": ARRAY[1]})
    with pytest.raises(KeyError), arrow.PythonFile(aes.open(path, PAGES, "wb")) as sink:
        parquet.write_table(table, sink)
        raise KeyError
    with pytest.warns(RuntimeWarning, match="never closed"):
        parquet.ParquetWriter(aes.open(path, PAGES, "wb"), table.schema).write(table)
        gc.collect()
    assert is_untouched(path)

    def load(file):
        return parquet.read_table(file), parquet.ParquetFile(file).read_row_group(2, ["b"])

    for whole, part in both_ways(path, lambda f: parquet.write_table(table, f, 1000), load):
        assert whole.equals(table) and part["b"].to_pylist() == ARRAY[1, 2000:].tolist()
