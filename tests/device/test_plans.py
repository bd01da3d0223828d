"""Repeated calls on a GPU replay a plan, and must behave as the first call did."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from goldilocks_data import edge_elements
from support import optional_module

import modulon
from modulon import aes, hashes, merkle, ntt, to_device, to_host
from modulon.device import gpu as gpu_module
from modulon.device import plans, registry
from modulon.field import elements

P, SIZE = ntt.GOLDILOCKS, 1 << 12
POSEIDON2 = hashes.get("poseidon2")
CALLS = {
    "forward": ((SIZE,), ntt.forward),
    "one pass": ((64, 3), ntt.forward),
    "coset": ((SIZE,), lambda x, **more: ntt.inverse(x, offset=7, **more)),
    "extend": ((SIZE // 2,), lambda x, **more: ntt.extend(x, 2, **more)),
    "merge": ((5, 8), POSEIDON2.merge),
    "permute": ((5, 12), POSEIDON2.permute),
    "tree": ((16, 4), lambda x, **more: merkle.build(x, POSEIDON2, **more).nodes),
}
WITH_OUT = [name for name in CALLS if name != "tree"]


def values(shape, seed):
    return np.random.default_rng(seed).integers(0, P, shape, np.uint64)


@pytest.fixture
def replays(monkeypatch):
    """Lists the outcome of each plan that is run."""
    outcomes, run = [], plans.Plan.run
    monkeypatch.setattr(
        plans.Plan, "run", lambda *given: outcomes.append(run(*given)) or outcomes[-1]
    )
    return outcomes


def repeat_until_replayed(replays, call):
    for _ in range(4):
        call()
    assert replays[-1]
    replays.clear()


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("name", CALLS)
def test_a_replay_gives_the_result_for_its_own_data(gpu, replays, name, check):
    shape, call = CALLS[name]
    inputs = [edge_elements(shape), *(values(shape, seed) for seed in range(4))]
    results, kernels = [], set()
    for data in [to_device(data, gpu) for data in inputs]:
        ntt.forward([1, 2], device="python")
        results.append(call(data, check=check))
        kernels.add(modulon.last_kernel())
    assert [to_host(result).tolist() for result in results] == [call(x).tolist() for x in inputs]
    assert (replays[-2:], len(kernels)) == ([True, True], 1)


@pytest.mark.parametrize("name", WITH_OUT)
def test_a_replay_refuses_bad_input_and_leaves_out_alone(gpu, replays, name):
    shape, call = CALLS[name]
    good, bad = values(shape, 0), values(shape, 1)
    bad.flat[-2], expected = P, call(good)
    with pytest.raises(ValueError) as on_cpu:
        call(bad)
    for out in None, to_device(np.zeros_like(expected), gpu):
        repeat_until_replayed(replays, lambda out=out: call(to_device(good, gpu), out=out))
        with pytest.raises(ValueError) as refusal:
            call(to_device(bad, gpu), out=out)
        assert str(refusal.value) == str(on_cpu.value)
        assert out is None or np.array_equal(to_host(out), expected)
        assert np.array_equal(to_host(call(to_device(good, gpu), out=out)), expected)
        assert replays == [False, True]


def test_out_may_be_the_input_or_overlap_it_after_a_plan_for_another(gpu, replays):
    host = values(3 * SIZE, 0)
    for start in [2 * SIZE] * 4 + [SIZE, 0, SIZE // 2] * 4 + [2 * SIZE]:
        whole = to_device(host, gpu)
        data = whole[SIZE : 2 * SIZE]
        ntt.forward(data, out=data if start == SIZE else whole[start : start + SIZE])
        expected = host.copy()
        expected[start : start + SIZE] = ntt.forward(host[SIZE : 2 * SIZE])
        assert np.array_equal(to_host(whole), expected)
    assert len(replays) >= 8
    host[5] = P
    data = to_device(host[:SIZE], gpu)
    with pytest.raises(ValueError, match=r"coefficients\[5\]"):
        ntt.forward(data, out=data)
    assert (replays[-1], to_host(data).tolist()) == (False, host[:SIZE].tolist())


def test_every_argument_tells_plans_apart(gpu):
    host = values((64, 8), 0) >> np.uint64(40)
    variants = [
        ntt.forward,
        ntt.inverse,
        lambda x: ntt.forward(x, axis=1),
        lambda x: ntt.forward(x, offset=3),
        lambda x: ntt.forward(x, convention="plonky3"),
        lambda x: ntt.forward(x, modulus=ntt.BABYBEAR),
        lambda x: ntt.extend(x, 1, offset=1),
        lambda x: ntt.extend(x, 2, offset=1),
        POSEIDON2.merge,
        lambda x: POSEIDON2.merge(x, domain=1),
        lambda x: POSEIDON2.hash_elements(x, domain=2),
        hashes.get("rpo").merge,
    ]
    data = to_device(host, gpu)
    for variant in variants:
        for _ in range(4):
            assert np.array_equal(to_host(variant(data)), variant(host))
    with pytest.raises(TypeError, match="axis"):
        ntt.forward(data, axis=True)
    with pytest.raises(TypeError, match="domain"):
        POSEIDON2.merge(data, domain=1.0)
    host[0, 0] = P
    for _ in range(4):
        POSEIDON2.merge(to_device(host, gpu), check=False)
    with pytest.raises(ValueError, match="below p"):
        POSEIDON2.merge(to_device(host, gpu))


def test_threads_and_queues_replay_at_once(gpu, replays):
    device = registry.get(gpu)

    def work(seed):
        good, bad = values(SIZE, seed), np.full(SIZE, P, np.uint64)
        with device.using(device.new_queue()):
            data, refused = to_device(good, gpu), to_device(bad, gpu)
            for _ in range(6):
                result = ntt.forward(data)
                with pytest.raises(ValueError, match="below p"):
                    ntt.forward(refused)
                assert np.array_equal(to_host(result), ntt.forward(good))
                ntt.forward(data)

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(work, range(6)))
    assert {*replays} == {True, False}


@pytest.mark.parametrize("name", CALLS)
def test_a_plan_keeps_none_of_its_calls_memory(gpu, replays, monkeypatch, name):
    device, (shape, call), made = registry.get(gpu), CALLS[name], []
    call(to_device(values(shape, 0), gpu))  # this makes the tables and the flag
    allocate = device._allocate
    monkeypatch.setattr(device, "_allocate", lambda size: made.append(allocate(size)) or made[-1])
    repeat_until_replayed(replays, lambda: call(to_device(values(shape, 0), gpu)))
    made.append(object())
    assert len({sys.getrefcount(memory) for memory in made}) == 1


def test_evicting_a_table_drops_the_plans(gpu, replays, monkeypatch):
    device, host = registry.get(gpu), values(SIZE, 0)
    repeat_until_replayed(replays, lambda: ntt.forward(to_device(host, gpu)))
    monkeypatch.setattr(gpu_module, "_CACHED_BYTES", 0)
    device.table(object(), lambda: np.zeros(1))
    assert device.plans == {}
    monkeypatch.setattr(gpu_module, "_CACHED_BYTES", 1 << 28)
    for _ in range(4):
        assert np.array_equal(to_host(ntt.forward(to_device(host, gpu))), ntt.forward(host))
    assert replays[-1]


def test_a_replay_without_memory_is_a_memory_error(gpu, replays, monkeypatch):
    data, out = (to_device(values(SIZE, seed), gpu) for seed in range(2))
    repeat_until_replayed(replays, lambda: ntt.forward(data, out=out))

    def full(nbytes):
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(registry.get(gpu), "_allocate", full)
        ntt.forward(data, out=out)
    assert np.array_equal(to_host(ntt.forward(data, out=out)), ntt.forward(to_host(data)))


def test_a_recording_gives_way_when_memory_runs_out(gpu, monkeypatch):
    device, host = registry.get(gpu), values(SIZE, 0)
    data, allocate, refused = to_device(host, gpu), device._allocate, []

    def full_while_recording(nbytes):
        if device.thread.recording:
            refused.append(nbytes)
            raise MemoryError
        return allocate(nbytes)

    monkeypatch.setattr(device, "_allocate", full_while_recording)
    for _ in range(3):
        assert np.array_equal(to_host(ntt.forward(data)), ntt.forward(host))
    assert refused


@pytest.mark.parametrize("earlier_calls", [1, 4])
def test_an_interrupt_leaves_no_raised_flag_and_no_recording(gpu, monkeypatch, earlier_calls):
    good = values(SIZE, 0)
    data, bad = to_device(good, gpu), to_device(np.full(SIZE, P, np.uint64), gpu)
    for _ in range(earlier_calls):
        ntt.forward(data)

    def interrupt(done):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(registry.get(gpu), "poll", interrupt)
        ntt.forward(bad)
    assert registry.get(gpu).thread.recording is None
    for _ in range(4):
        assert np.array_equal(to_host(ntt.forward(data)), ntt.forward(good))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_replays_nothing(gpu, replays):
    data = to_device(values(SIZE, 0), gpu)
    out = ntt.forward(data)
    repeat_until_replayed(replays, lambda: ntt.forward(data, out=out))
    child = os.fork()
    if child == 0:
        status = 1
        try:
            with pytest.raises(modulon.DeviceError, match="spawn"):
                ntt.forward(data, out=out)
            status = 0
        finally:
            os._exit(status)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def test_there_are_only_so_many_plans_and_none_with_a_key(gpu, monkeypatch):
    device, data = registry.get(gpu), to_device(values(64, 0), gpu)
    for _ in range(4):
        aes.ECB(bytes(16)).encrypt(data)
    assert device.plans == {}
    monkeypatch.setattr(plans, "MAX_PLANS", 3)
    for offset in range(2, 9):
        ntt.forward(data, offset=offset)
        assert 1 <= len(device.plans) <= 3


@pytest.mark.parametrize("shape", [(SIZE,), (64, 3)])
def test_one_matrix_from_the_host_is_checked_on_the_gpu(gpu, monkeypatch, shape):
    host, checked, check_range = values(shape, 0), [], elements._check_range
    expected = ntt.forward(host)
    monkeypatch.setattr(
        elements, "_check_range", lambda *given: checked.append(given[0]) or check_range(*given)
    )
    assert np.array_equal(ntt.forward(host, device=gpu), expected)
    assert not any(isinstance(array, np.ndarray) for array in checked)
    host.flat[7] = P
    with pytest.raises(ValueError, match=r"coefficients\[(7|2, 1)\] is"):
        ntt.forward(host, device=gpu)
    with pytest.raises(ValueError, match="is -5"):
        ntt.forward(np.full(shape, -5, np.int8), modulus=ntt.BABYBEAR, device=gpu)


@pytest.mark.parametrize("name", CALLS)
def test_tensors_replay_on_their_own_stream(gpu, replays, name):
    if gpu != "cuda":
        pytest.skip("tensors live on CUDA")
    torch, (shape, call) = optional_module("torch"), CALLS[name]
    for seed, stream in enumerate([torch.cuda.default_stream(), torch.cuda.Stream()] * 3):
        host = values(shape, seed)
        with torch.cuda.stream(stream):
            late = torch.from_numpy(host).cuda()
            data = torch.empty_like(late)
            torch.cuda._sleep(10**7)
            data.copy_(late)
            assert np.array_equal(call(data).cpu().numpy(), call(host))
    assert replays[-2:] == [True, True]
