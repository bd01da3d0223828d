"""The transfer engine, with chunks small enough that every path has many."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import modulon
from modulon.device import arrays, host_copies, pipeline, registry, streaming, transfers

WORDS = np.random.default_rng(1).integers(0, 2**63, (300, 70), np.uint64)
LAYOUTS = {
    "contiguous": WORDS,
    "one chunk": WORDS[:7],
    "column-major": np.asfortranarray(WORDS),
    "column-major, 32 bits": np.asfortranarray(WORDS.astype(np.uint32)),
    "column-major, 16 bits": np.asfortranarray(WORDS.astype(np.uint16)),
    "some columns": WORDS[:, 3:40],
    "one column": WORDS.reshape(-1, 2)[:, 1:],
    "reversed": WORDS.reshape(-1)[::-1],
    "long rows": WORDS.reshape(2, 3, -1)[:, :, ::2],
    "repeated": np.broadcast_to(WORDS[0], (40, 70)),
    "misaligned": WORDS.reshape(-1).view(np.uint8)[1:-7].view(np.uint64),
}


@pytest.fixture
def staged(gpu, monkeypatch):
    """A GPU that takes no host memory for pinned, as PoCL otherwise does."""
    device = registry.get(gpu)
    monkeypatch.setattr(device, "is_pinned", lambda host: False)
    monkeypatch.setattr(pipeline, "CHUNK_BYTES", 1 << 13)
    monkeypatch.setattr(transfers, "DIRECT_BYTES", 1 << 10)
    monkeypatch.setattr(streaming, "_DIRECT_BYTES", 1 << 10)
    monkeypatch.setattr(host_copies, "GRAIN_BYTES", 1000)
    return device


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_crosses_and_returns(staged, layout):
    data = LAYOUTS[layout]
    there = arrays.move(data, staged)
    assert np.array_equal(staged.download(there), data)
    assert np.array_equal(modulon.to_host(there), data)


@pytest.mark.parametrize("on_gpu", ["neither", "source", "target"])
def test_rows_stream_between_any_two_places(staged, on_gpu):
    source = staged.upload(WORDS) if on_gpu == "source" else WORDS
    target = arrays.zeros(staged if on_gpu == "target" else None, WORDS.shape, np.uint64)
    firsts = []

    def compute(rows, result, first):
        firsts.append(first)
        assert np.array_equal(arrays.move(rows, None), WORDS[first : first + len(rows)])
        arrays.assign(result, ~WORDS[first : first + len(rows)])  # a transfer within a transfer

    streaming.map_rows(staged, compute, source, target)
    assert firsts == list(range(0, 300, 14))
    assert np.array_equal(arrays.move(target, None), ~WORDS)


def test_threads_transfer_at_once(staged):
    def round_trip(seed):
        return np.array_equal(modulon.to_host(arrays.move(WORDS + seed, staged)), WORDS + seed)

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(round_trip, range(8)))


@pytest.mark.parametrize("in_order", [False, True])
@pytest.mark.parametrize("step", range(3))
def test_an_error_in_any_step_ends_every_task(device, in_order, step):
    begun, ended = [], []

    def task(number, stage):
        begun.append(number)
        try:
            for taken in range(3):
                if (number, taken) == (5, step):
                    raise KeyError(number)
                yield from [None] * (taken < 2)
        finally:
            ended.append(number)

    with pytest.raises(KeyError):
        pipeline.run(registry.get(device), (partial(task, n) for n in range(50)), in_order=in_order)
    assert sorted(begun) == sorted(ended)


def test_in_order_a_result_lasts_until_the_next_task_has_ended(device):
    where, results = registry.get(device), []

    def task(number, stage):
        held = stage.hold(np.full(64, number, np.uint8))
        yield
        target = stage.scratch(64)
        arrays.assign(target, stage.send(held))
        fetched = stage.fetch(target)
        yield
        assert not results or (results[-1] == number - 1).all()
        results.append(fetched)

    pipeline.run(where, (partial(task, n) for n in range(11)), in_order=True)
    assert len(results) == 11


@pytest.mark.parametrize("size", [0, 999, 5000, 9000])
def test_a_file_is_read_on_from_where_it_is(tmp_path, monkeypatch, size):
    monkeypatch.setattr(host_copies, "GRAIN_BYTES", 1000)
    content, target = WORDS.tobytes()[:7003], np.empty(size, np.uint8)
    (tmp_path / "file").write_bytes(content)
    with (tmp_path / "file").open("rb") as file:
        start = file.read(3)
        count = host_copies.read_next(file, target)
        assert (count, start + target[:count].tobytes() + file.read()) == (min(size, 7000), content)


def test_an_interrupted_download_leaves_no_zeros_in_the_callers_array(staged, monkeypatch):
    there, target = staged.upload(WORDS), WORDS.copy()

    def interrupt():
        time.sleep(0.02)  # for any thread that writes meanwhile
        raise KeyboardInterrupt

    monkeypatch.setattr(staged, "wait", interrupt)
    with pytest.raises(KeyboardInterrupt):
        arrays.assign(target, there)
    assert np.array_equal(target, WORDS)
