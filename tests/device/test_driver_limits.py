"""OpenCL devices that lack doubles or allow small groups. PoCL, with lowered limits, stands in."""

import shutil
import subprocess

import numpy as np
import pytest
import sympy
from goldilocks_data import edge_elements
from support import unavailable

import modulon
from modulon import aes, hashes, ntt, rns
from modulon.aes.backends import gpu_variants
from modulon.device import opencl_gpu, registry, top_k
from modulon.device import rows as rows_gpu
from modulon.device.program import Program, Target
from modulon.field.backends import gpu as range_gpu
from modulon.hashes.backends import gpu as hashes_gpu
from modulon.ntt.backends import gpu as ntt_gpu
from modulon.parallel import placement
from modulon.parallel.executor import Executor
from modulon.rns.backends import gpu as arithmetic_gpu
from modulon.rns.backends import gpu_crt, gpu_gemm, gpu_walks

INDICES = Program(
    "generated.cuh",
    generated="""
KERNEL(96, 1) void indices(GLOBAL u64* rows) {
    GLOBAL u64* row = rows + 4 * global_index();
    row[0] = group_index(), row[1] = thread_index(), row[2] = group_size(), row[3] = group_count();
}
FN void meet() { sync_group(); }
FN u64 opposite(GLOBAL u64* words) {
    const u64 word = words[group_index() * 96 + 95 - thread_index()];
    meet();
    return word;
}
KERNEL(96, 1) void reverse(GLOBAL u64* words) { words[global_index()] = opposite(words); }
""",
)
N = sympy.Symbol("n")
STEP = rns.compile_matrix(sympy.Matrix([[0, 1], [1, N]]), [N])


@pytest.fixture
def opencl(gpu):
    """A device of the test's own, whose limits it may lower."""
    if gpu != "opencl":
        pytest.skip("these limits are OpenCL's")
    return opencl_gpu.discover()[0]


@pytest.fixture
def hold_kernels_to(opencl, monkeypatch):
    """Makes the driver report, and enforce, a CL_KERNEL_WORK_GROUP_SIZE below the device's."""
    cl, enqueue = opencl._cl, opencl._cl.enqueue_nd_range_kernel

    def hold(limit):
        def strict(queue, kernel, grid, group):
            assert group[0] <= limit, "CL_INVALID_WORK_GROUP_SIZE"
            return enqueue(queue, kernel, grid, group)

        monkeypatch.setattr(cl.Kernel, "get_work_group_info", lambda *query: limit)
        monkeypatch.setattr(cl, "enqueue_nd_range_kernel", strict)

    return hold


@pytest.mark.parametrize(("limit", "grid"), [(40, 2**32), (96, 200), (40, 200)])
def test_a_kernel_sees_the_launch_that_was_meant(opencl, hold_kernels_to, limit, grid):
    hold_kernels_to(limit)
    opencl.max_grid_threads = grid
    rows = opencl.zeros((5 * 96, 4), np.uint64)
    opencl.launch(INDICES, "indices", 5, 96, rows=rows)
    assert opencl.download(rows).tolist() == [[i // 96, i % 96, 96, 5] for i in range(5 * 96)]


def test_threads_that_cooperate_stay_in_one_group(opencl, hold_kernels_to):
    words = opencl.upload(np.arange(5 * 96, dtype=np.uint64).reshape(5, 96))
    opencl.max_grid_threads = 200
    opencl.launch(INDICES, "reverse", 5, 96, words=words)
    assert np.array_equal(opencl.download(words)[:, ::-1].ravel(), np.arange(5 * 96))
    hold_kernels_to(64)
    small = opencl_gpu.discover()[0]
    with pytest.raises(modulon.DeviceError, match=r"needs groups of 96 threads.* allows it 64"):
        small.launch(INDICES, "reverse", 5, 96, words=small.zeros((5, 96), np.uint64))


def test_jobs_take_forms_that_fit_small_groups(opencl, hold_kernels_to):
    hold_kernels_to(32)
    words, basis = edge_elements((64, 8)), rns.Basis.standard(257)
    matrices = basis.encode(np.arange(-16, 16).reshape(2, 4, 4))
    for job in (
        lambda device: hashes.get("rpo").merge(words[:3], device=device),
        lambda device: aes.GCM(bytes(16)).encrypt(words, bytes(12), device=device)[0],
        lambda device: ntt.forward(words, device=device),
        lambda device: basis.matmul(matrices, matrices, device=device),
        lambda device: basis.mixed_radix(matrices[:, 0, 0], device=device),
    ):
        assert np.array_equal(job(opencl), job("cpu"))


def test_a_launch_without_memory_is_a_memory_error(opencl, monkeypatch):
    class NoResourcesError(opencl._cl.RuntimeError):
        code = opencl._cl.status_code.OUT_OF_RESOURCES

    def refuse(*arguments):
        raise NoResourcesError("clEnqueueNDRangeKernel failed")

    monkeypatch.setattr(opencl._cl, "enqueue_nd_range_kernel", refuse)
    with pytest.raises(MemoryError):
        opencl.launch(INDICES, "indices", 1, 96, rows=opencl.zeros((96, 4), np.uint64))


class WithoutDoubles:
    """A driver's device, less its extension for doubles."""

    def __init__(self, device):
        self._device = device
        self.extensions = device.extensions.replace("cl_khr_fp64", "")

    def __getattr__(self, name):
        return getattr(self._device, name)


def test_auto_passes_over_a_gpu_without_doubles(opencl, monkeypatch):
    gpus = [
        opencl_gpu.OpenclGpu(opencl._cl, device, index)
        for index, device in enumerate([WithoutDoubles(opencl._device), opencl._device])
    ]
    for gpu in gpus:
        gpu.target = Target("opencl")
    found = {"cuda": "left out", "hip": "left out", "opencl": gpus}
    monkeypatch.setattr(registry, "_found", found)
    monkeypatch.setattr(registry, "_named", registry._named.__wrapped__)
    needs = {"worth_a_gpu": True, "needs_fp64": True}
    assert Executor().devices("auto", worth_a_gpu=True) == gpus
    assert (
        Executor().devices("auto", **needs) == Executor().devices("opencl:all", **needs) == gpus[1:]
    )
    assert placement.one_of("opencl", 0, **needs) is gpus[1]
    found["opencl"] = gpus[:1]
    assert [*map(str, Executor().devices("auto", **needs))] == ["cpu"]
    for named in ("opencl", "opencl:all", gpus[0], ["cpu", "opencl:0"]):
        with pytest.raises(modulon.DeviceError, match="double precision"):
            Executor().devices(named, **needs)


def test_work_in_doubles_is_refused_where_there_are_none(opencl):
    opencl.has_fp64 = False
    basis = rns.Basis.standard(2)
    for job in (
        lambda: basis.log_magnitude(basis.encode([5]), device=opencl),
        lambda: rns.walk(STEP, [[1]], [1], 3, device=opencl),
        lambda: rns.walk_top_k(STEP, [[1]], [1], 3, 1, device=opencl),
        lambda: modulon.cmf.deltas([modulon.cmf.PCF("n", "n")], 50, device=opencl),
    ):
        with pytest.raises(modulon.DeviceError, match="double precision"):
            job()
    assert rns.top_k([2.0, 1.0], 1, device=opencl).tolist() == [1]


def test_other_kernels_compile_without_doubles(tmp_path):
    clang = shutil.which("clang-19") or unavailable("clang", "clang-19 is not installed")
    target = Target("opencl")
    homes = gpu_variants, range_gpu, hashes_gpu, rows_gpu, ntt_gpu
    homes += arithmetic_gpu, gpu_crt, gpu_gemm, gpu_walks, top_k
    sources = {}
    for program in (program for home in homes for program in home.programs(target)):
        sources.setdefault(program.path, []).append(program.source(target))
    options = "-x cl -cl-std=CL1.2 -fsyntax-only -w -target spir64 -Xclang -cl-ext=-cl_khr_fp64"
    refused = set()
    for path, variants in sources.items():
        files = [tmp_path / f"{number}.cl" for number in range(len(variants))]
        for file, text in zip(files, variants, strict=True):
            file.write_text(text)
        if subprocess.run([clang, *options.split(), *files], capture_output=True).returncode:
            refused.add(path)
    assert refused == {
        "rns/kernels/estimate.cu",
        "rns/kernels/float_walk.cu",
        "rns/kernels/saturate.cu",
    }
