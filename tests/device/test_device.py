import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import modulon
from modulon.device import arrays, cpu, host_copies, pipeline, registry, streaming
from modulon.device.array_types import DeviceArray
from modulon.device.arrays import Call
from modulon.device.gpu import groups_for
from modulon.device.program import Program

ADD_INDEX = Program(
    "generated.cuh",
    generated="""
typedef struct { u32 factors[2]; } Factors;
KERNEL(64, 1) void add_index(GLOBAL const u64* source, GLOBAL u64* target, u64 count, u64 first,
                             Factors scale) {
    const u64 i = global_index();
    if (i < count) target[i] = source[i] * scale.factors[1] + first + i;
}
""",
)
SLOW = Program(
    "generated.cuh",
    generated="""
KERNEL(1, 1) void slow(GLOBAL u64* word, u32 count) {
    volatile GLOBAL u64* kept = word;
    for (u32 i = 0; i < count; i++) *kept = *kept * 3;
}
""",
)
DEEP = Program(
    "generated.cuh",
    generated="""
KERNEL(1, 1) void deep(GLOBAL u64* word) {
    volatile u64 stack[16384];
    for (u32 i = 0; i < 16384; i++) stack[i] = i;
    *word = stack[*word % 16384];
}
""",
)


def doubled_plus_index(device, source, target):
    def compute(rows, result, first):
        if isinstance(rows, DeviceArray):
            device.launch(
                ADD_INDEX,
                "add_index",
                groups_for(len(rows), 64),
                64,
                source=rows,
                target=result,
                count=len(rows),
                first=first,
                scale=np.array([0, 2], np.uint32),
            )
        else:
            result[:] = rows * 2 + np.arange(first, first + len(rows), dtype=np.uint64)

    streaming.map_rows(device, compute, source, target)


def test_every_listed_device_can_be_named():
    found = modulon.devices()
    assert {"cpu", "python"} <= {str(device) for device in found}
    assert [registry.get(str(device)) for device in found] == found


@pytest.mark.parametrize(
    ("name", "message"),
    [("gpu", "unknown device"), ("cuda:x", "unknown device"), ("cpu:1", "no device cpu:1")],
)
def test_a_bad_device_is_named(name, message):
    with pytest.raises(ValueError, match=message):
        modulon.to_device([1], name)


def test_a_missing_device_says_what_to_install():
    missing = "hip" if isinstance(registry.find("hip"), str) else "cuda"
    with pytest.raises(modulon.DeviceError, match="install"):
        modulon.to_device([1], missing)


@pytest.mark.parametrize(("variable", "value"), [("MODULON_ISA", "mmx"), ("MODULON_THREADS", "0")])
def test_a_bad_cap_is_named(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(ValueError, match=variable):
        host_copies.start_copy(np.empty(1 << 21, np.uint8), np.zeros(1 << 21, np.uint8))


@pytest.mark.parametrize(
    ("data", "dtype"),
    [([1, 2**64 - 1], np.uint64), ([[-1], [2]], np.int64), (b"abc", np.uint8), ([], np.uint64)],
)
def test_lists_and_bytes_keep_their_values(device, data, dtype):
    back = modulon.to_host(modulon.to_device(data, device))
    assert (back.dtype, back.tolist()) == (dtype, list(data))


@pytest.mark.parametrize("data", [[2**64], [-1, 2**63]])
def test_integers_never_wrap(data):
    with pytest.raises(ValueError, match="64-bit"):
        modulon.to_device(data, "cpu")


def test_strided_and_byte_swapped_arrays_keep_their_values(device):
    data = np.arange(24, dtype=">u4").reshape(4, 6).T[::2]
    assert modulon.to_host(modulon.to_device(data, device)).tolist() == data.tolist()


def test_a_device_array_gives_only_rows(gpu):
    with pytest.raises(TypeError, match="to_host"):
        registry.get(gpu).zeros((2, 2), np.uint64)[:, 1]


def test_views_share_memory(gpu):
    device = registry.get(gpu)
    whole = device.upload(np.arange(12, dtype=np.uint32))
    rows = whole.reshape(-1, 4)
    device.clear(rows[1])
    device.copy(rows[2][:2], whole[2:4])
    assert device.download(whole).tolist() == [0, 1, 2, 3, 0, 0, 0, 0, 2, 3, 10, 11]
    assert device.download(rows[-1].view(np.uint64)).tolist() == [2 + (3 << 32), 10 + (11 << 32)]
    assert arrays.overlap(whole[3:5], rows[1]) and not arrays.overlap(whole[:4], rows[1])


@pytest.mark.parametrize("count", [0, 1, 1000, 300_001])
@pytest.mark.parametrize("layout", ["plain", "strided", "in place", "shifted", "pinned"])
def test_host_rows_stream_through_any_device(device, monkeypatch, count, layout):
    monkeypatch.setattr(pipeline, "CHUNK_BYTES", 1 << 18)
    where = registry.get(device)
    memory = np.empty(2 * count + 1, np.uint64)
    if layout == "pinned" and hasattr(where, "pinned"):
        memory = where.pinned(memory.nbytes).view(np.uint64)
    memory[:] = np.arange(len(memory)) ** 2
    source = memory[: 2 * count : 2] if layout == "strided" else memory[:count]
    targets = {"in place": source, "shifted": memory[1 : count + 1], "pinned": memory[count + 1 :]}
    target = targets.get(layout, np.empty(count, np.uint64))
    expected = source * 2 + np.arange(count, dtype=np.uint64)
    doubled_plus_index(where, source, target)
    assert np.array_equal(target, expected)


@pytest.mark.parametrize("runs_on", [None, "cpu"])
def test_results_stay_beside_their_input(gpu, runs_on):
    data = modulon.to_device([5, 6, 7], gpu)
    with Call(data, runs_on) as call:
        target = call.output(None, (3,), np.uint64)
        doubled_plus_index(call.device, call.array(data), target)
        result = call.result(target)
    assert type(result) is type(data)
    assert modulon.to_host(result).tolist() == [10, 13, 16]


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ([0, 0], "must be an array"),
        (np.zeros(2, np.int64), "type int64"),
        (np.zeros(3, np.uint64), "shape"),
        (np.zeros(4, np.uint64)[::2], "contiguous"),
        (np.frombuffer(bytes(16), np.uint64), "read-only"),
        (np.frombuffer(bytearray(17), np.uint64, offset=1), "aligned"),
    ],
)
def test_a_bad_out_is_refused(out, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Call(None, "cpu").output(out, (2,), np.uint64)


def test_an_oversized_array_leaves_the_device_usable(gpu):
    with pytest.raises(MemoryError):
        registry.get(gpu).empty(2**50, np.uint8)
    assert modulon.to_host(modulon.to_device([1], gpu)).tolist() == [1]


def test_a_stack_that_does_not_fit_is_a_memory_error(gpu):
    if gpu != "cuda":
        pytest.skip("it is CUDA that reserves a stack for every thread that could be resident")
    device = registry.get(gpu)
    word = device.upload(np.array([5], np.uint64))
    all_stacks = device.multiprocessors * 1024 * 8 * 16384
    ballast = device.empty(max(device.free_bytes() - all_stacks // 2, 0), np.uint8)
    with pytest.raises(MemoryError):
        device.launch(DEEP, "deep", 1, 1, word=word)
    del ballast
    device.release_spare_memory()
    assert device.download(word).tolist() == [5]


def test_opencl_reuses_memory_only_within_a_queue(gpu, monkeypatch):
    if gpu != "opencl":
        pytest.skip("CuPy has its own pool")
    device = registry.get(gpu)
    monkeypatch.setattr(device, "pools_memory", True)
    with device.using(device.new_queue()):
        freed = device.empty(1000, np.uint64).memory.int_ptr
        with device.using(device.new_queue()):
            assert device.empty(1000, np.uint64).memory.int_ptr != freed
        again = device.upload(np.arange(1000, dtype=np.uint64))
        assert again.memory.int_ptr == freed
        doubled_plus_index(device, again, again)
        assert device.download(again).tolist() == list(range(0, 3000, 3))


def copies_correctly(seed):
    source = np.random.default_rng(seed).integers(0, 256, 100_003, np.uint8)
    target = np.zeros_like(source)
    cpu.launch("memory.copy", len(source), grain=1000, target=target, source=source)
    return np.array_equal(source, target)


def test_many_threads_may_launch_at_once():
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(copies_correctly, range(200)))


DAEMONS = """
import threading, time
import numpy as np
from modulon import hashes

def work(count):
    while True:
        hashes.get("rpo").merge(np.zeros((count, 8), np.uint64))

hashes.get("rpo").merge(range(8))
for count in (50, 50_000):
    threading.Thread(target=work, args=[count], daemon=True).start()
time.sleep(0.1)
"""


def test_python_may_exit_while_daemon_threads_launch():
    subprocess.run([sys.executable, "-c", DAEMONS], check=True, timeout=60)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_may_launch():
    assert copies_correctly(0)
    child = os.fork()
    if child == 0:
        os._exit(0 if copies_correctly(1) else 1)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_refused_its_parents_gpu(gpu):
    data = modulon.to_device([1], gpu)
    child = os.fork()
    if child == 0:
        refusals = 0
        try:
            for use in (lambda: modulon.to_host(data), lambda: modulon.to_device([1], gpu)):
                with pytest.raises(modulon.DeviceError, match="spawn"):
                    use()
                refusals += 1
        finally:
            os._exit(refusals)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
    assert modulon.to_host(data).tolist() == [1]


def test_an_interrupt_stops_the_wait_for_a_gpu(gpu):
    device = registry.get(gpu)
    word = device.upload(np.ones(1, np.uint64))
    device.launch(SLOW, "slow", 1, 1, word=word, count=1)
    count = 5 * 10**8 if device.target.on_cpu else 5 * 10**6
    device.launch(SLOW, "slow", 1, 1, word=word, count=count)
    finished = device._progress()
    threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        device.download(word)
    assert not finished()
    assert device.download(word)[0] == pow(3, count + 1, 2**64)


def test_native_code_never_converts_a_buffer():
    data = np.zeros(8, np.uint8)
    with pytest.raises((BufferError, ValueError), match="contiguous"):
        cpu.launch("memory.copy", 4, grain=4, target=data[::2], source=data)
    with pytest.raises((BufferError, ValueError), match="writable"):
        cpu.launch("memory.copy", 4, grain=4, target=bytes(4), source=data)


def test_an_interrupt_stops_a_launch():
    source = np.ones(1 << 28, np.uint8)
    target = np.zeros_like(source)

    def interrupt_once_started():
        while not target[0]:
            time.sleep(0.001)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt_once_started).start()
    with pytest.raises(KeyboardInterrupt):
        cpu.launch("memory.copy", len(source), grain=1, target=target, source=source)
    assert not target[-1]


def test_a_cpu_launch_must_name_exactly_the_kernels_parameters():
    target = bytearray(4)
    cpu.launch("memory.copy", 4, grain=4, source=b"abcd", target=target)
    assert target == b"abcd"
    for wrong in ({}, {"origin": b"wxyz"}, {"source": b"wxyz", "size": 4}):
        with pytest.raises(TypeError, match="copy takes: target source"):
            cpu.launch("memory.copy", 4, grain=4, target=target, **wrong)
    assert target == b"abcd"


@pytest.mark.parametrize("largest", [2**64, -(2**63) - 1, 1.0, None])
def test_a_cpu_launch_wraps_no_integer(largest):
    with pytest.raises((OverflowError, TypeError)):
        cpu.launch("range.any_above_u64", 1, grain=1, words=bytes(8), largest=largest)


def test_a_gpu_launch_must_name_exactly_the_kernels_parameters(gpu):
    device = registry.get(gpu)
    word = device.upload(np.array([2], np.uint64))
    device.launch(SLOW, "slow", 1, 1, count=1, word=word)
    device.launcher(SLOW, "slow", 1, 1, word=word)(count=2)
    device.launcher(SLOW, "slow", 1, 1, count=1)(word=word)
    for wrong in ({}, {"turns": 1}, {"count": 1, "turns": 1}):
        with pytest.raises(AssertionError, match=r"takes \['word', 'count'\]"):
            device.launch(SLOW, "slow", 1, 1, word=word, **wrong)
    assert device.download(word).tolist() == [2 * 3**4]


def test_a_copy_of_the_python_device_still_runs_the_reference():
    copied = pickle.loads(pickle.dumps(registry.get("python")))
    modulon.ntt.forward([1, 2], device=copied)
    assert modulon.last_kernel() == "ntt.reference on python"
    assert registry.host_for(copied).kind == "python"


def test_importing_the_jobs_loads_no_gpu_back_end():
    code = "import sys; from modulon import aes, cmf, hashes, merkle, ntt, rns; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "modulon.aes.backends.cpu" in loaded
    assert [name for name in loaded if ".backends.gpu" in name] == []
