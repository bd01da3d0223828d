"""device="auto", on a clock of the test's own and with PoCL standing in for a GPU."""

from unittest.mock import Mock

import numpy as np
import pytest

import modulon
from modulon import aes, hashes, merkle, ntt, rns
from modulon.device import auto, cores, registry
from modulon.device.auto import Work

HEAVY, CLOSE, LIGHT = (
    Work("job", 1e9, 1 << 20),
    Work("job", 1e8, 1 << 26),
    Work("job", 1e6, 1 << 30),
)
WORDS = np.arange(1 << 15, dtype=np.uint64)
BASIS = rns.Basis.standard(3)
JOBS = {
    "merge": lambda device: hashes.get("poseidon2").merge(
        WORDS[:512].reshape(-1, 8), device=device
    ),
    "build": lambda device: (
        merkle.build(WORDS[:32].reshape(-1, 4), "poseidon2", device=device).nodes
    ),
    "commit": lambda device: (
        merkle.commit(WORDS[:32].reshape(4, 8), "poseidon2", 2, device=device).root
    ),
    "hash_file": lambda device: merkle.hash_file(auto.__file__, "poseidon2", device=device),
    "forward": lambda device: ntt.forward(WORDS.reshape(4, -1), device=device),
    "decode": lambda device: BASIS.decode_limbs(np.ones((3, 5), np.uint32), device=device),
}


@pytest.fixture
def real(gpu, monkeypatch):
    device = registry.get(gpu)
    monkeypatch.setattr(
        registry,
        "fastest",
        lambda _, worth_a_gpu, needs_fp64: device if worth_a_gpu else registry.host(),
    )
    monkeypatch.setattr(registry, "has_found_a_gpu", lambda: True)
    monkeypatch.setattr(device, "free_bytes", lambda: 1 << 30)
    monkeypatch.setattr(auto, "history", type(auto.history)())
    return device


@pytest.fixture
def choices(real, monkeypatch):
    """Gives the devices of some calls that take the given seconds on each, as c and g."""
    now = [0.0]
    monkeypatch.setattr(cores, "threads", lambda: 16)
    monkeypatch.setattr(auto, "perf_counter", lambda: now[0])

    def make(work, count, on_cpu=1, on_gpu=1):
        found = ""
        for _ in range(count):
            device, note_time = auto.choose(work)
            now[0] += on_gpu if device is real else on_cpu
            note_time()
            found += "g" if device is real else "c"
        return found

    return make


def test_the_copies_decide_between_clear_cases(choices):
    assert (choices(HEAVY, 8), choices(LIGHT, 8)) == ("g" * 8, "c" * 8)


@pytest.mark.parametrize(("on_gpu", "expected"), [(0.9, "cccgggggg"), (1.1, "cccgggccc")])
def test_a_close_case_is_timed_on_both(choices, on_gpu, expected):
    assert choices(CLOSE, 9, 1, on_gpu) == expected


def test_a_gpu_is_started_once_it_would_have_paid_for_that(choices, monkeypatch):
    monkeypatch.setattr(registry, "has_found_a_gpu", lambda: False)
    saving = np.subtract(*auto.estimates(HEAVY))
    count = int(auto.START_SECONDS / saving)
    assert count > 5 and choices(HEAVY, count + 1) == "c" * count + "g"


def test_one_long_job_starts_a_gpu(choices, monkeypatch):
    monkeypatch.setattr(registry, "has_found_a_gpu", lambda: False)
    assert choices(HEAVY._replace(operations=1e11), 1) == "g"


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("takes_gpu", [False, True])
def test_each_job_follows_the_estimate(real, monkeypatch, job, takes_gpu):
    expected = JOBS[job]("cpu")
    monkeypatch.setattr(auto, "estimates", lambda work: (1, 0.1 if takes_gpu else 10))
    assert np.array_equal(JOBS[job]("auto"), expected)
    assert f" on {real if takes_gpu else 'cpu'}" in modulon.last_kernel()


def test_data_on_a_gpu_stays_there_and_aes_stays_on_the_host(real, monkeypatch):
    monkeypatch.setattr(auto, "estimates", lambda work: (1, 10))
    ntt.forward(modulon.to_device(WORDS.reshape(4, -1), real), device="auto")
    assert f" on {real}" in modulon.last_kernel()
    monkeypatch.setattr(auto, "estimates", lambda work: (10, 1))
    aes.CTR(bytes(16)).encrypt(bytes(2 << 20), bytes(16), device="auto")
    assert " on cpu" in modulon.last_kernel()


@pytest.mark.parametrize("free", [100 << 20, MemoryError("full"), RuntimeError("busy")])
def test_a_gpu_without_room_is_passed_over(real, choices, monkeypatch, free):
    monkeypatch.setattr(real, "free_bytes", Mock(side_effect=[free] * 2))
    assert choices(HEAVY, 2) == "cc"


def test_a_column_that_a_gpu_cannot_hold_stays_on_the_host(choices):
    assert choices(HEAVY._replace(held_bytes=1 << 31), 1) == "c"
