"""Old GPUs, second GPUs, AMD's GPUs and full GPUs, on a mock of CuPy. No GPU is used."""

import ctypes
import json
import struct
import sys
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
from support import optional_module

import modulon
from modulon.device import registry, tensors
from modulon.device.arrays import Call
from modulon.device.program import Program
from modulon.parallel import placement

NOTHING = Program("generated.cuh", generated="KERNEL(256, 1) void nothing(u32 word) {\n}\n")
MIXED = Program(
    "generated.cuh",
    generated="KERNEL(64, 1) void mixed(GLOBAL u64* x, u32 n, Struct s, GLOBAL u64* y) {\n}\n",
)
# What NVRTC 12.9 and 13.5 answer, in part.
ARCHITECTURES = {(12, 9): (50, 60, 70, 75, 90, 121), (13, 5): (75, 80, 90, 121)}


class DriverError(RuntimeError):
    def __init__(self, status):
        self.status = status


@pytest.fixture
def install(monkeypatch):
    """Puts a mock of CuPy in place, with GPUs of these compute capabilities."""

    def with_gpus(*capabilities, nvrtc=(13, 5), is_hip=False):
        cupy = MagicMock(ndarray=type("ndarray", (), {}))
        cupy.cuda.runtime.is_hip = is_hip
        cupy.cuda.runtime.getDeviceCount.return_value = len(capabilities)
        cupy.cuda.runtime.getDeviceProperties = lambda index: {
            "name": b"A GPU",
            "major": capabilities[index] // 10,
            "minor": capabilities[index] % 10,
            "totalGlobalMem": 2**34,
            "multiProcessorCount": 80,
            "maxThreadsPerBlock": 1024,
            "sharedMemPerBlock": 48 << 10,
        }
        cupy.cuda.nvrtc.getVersion.return_value = nvrtc
        cupy.cuda.nvrtc.getSupportedArchs.return_value = ARCHITECTURES[nvrtc]
        monkeypatch.setitem(sys.modules, "cupy", cupy)
        return cupy

    monkeypatch.setattr(registry, "_found", {"opencl": "left out"})
    monkeypatch.setattr(registry, "_unusable", {}, raising=False)
    monkeypatch.setattr(registry, "_named", registry._named.__wrapped__)
    return with_gpus


@pytest.mark.parametrize("capability", [60, 61, 70])
def test_a_gpu_that_cuda_13_has_dropped_is_not_usable(install, capability):
    install(capability)
    assert "cuda" not in map(str, modulon.devices())
    assert str(registry.fastest("auto", worth_a_gpu=True)) == "cpu"
    with pytest.raises(modulon.DeviceError, match="cuda12 extra"):
        registry.get("cuda")


def test_cuda_12_keeps_such_a_gpu(install):
    install(70, nvrtc=(12, 9))
    assert str(registry.fastest("auto", worth_a_gpu=True)) == "cuda"


def test_a_new_gpu_keeps_its_number_beside_an_old_one(install, cli):
    install(61, 75, 90)
    for wanted in ("auto", "cuda:all"):
        assert [*map(str, placement.all_of(wanted, worth_a_gpu=True))] == ["cuda:1", "cuda:2"]
    assert [registry.get(name).index for name in ("cuda", "cuda:1", "cuda:2")] == [1, 1, 2]
    with pytest.raises(modulon.DeviceError, match=r"capability 6\.1"):
        registry.get("cuda:0")
    listed = {row["device"]: row["usable"] for row in json.loads(cli("devices", "--json")[1])}
    assert [listed[f"cuda:{index}"] for index in range(3)] == [False, True, True]


def test_a_gpu_without_a_compiler_is_not_usable(install):
    install(90).cuda.nvrtc.getVersion.side_effect = RuntimeError("no libnvrtc.so")
    with pytest.raises(modulon.DeviceError, match="NVRTC cannot be loaded: install"):
        registry.get("cuda")


@pytest.mark.parametrize("failing", ["load", "launch"])
def test_a_kernel_without_memory_is_a_memory_error(install, failing):
    cupy = install(90)
    load = cupy.RawModule.return_value.get_function
    step, gpu = load if failing == "load" else load.return_value, registry.get("cuda")
    step.side_effect = DriverError(2)
    with pytest.raises(MemoryError, match="cuda is out of memory"):
        gpu.launch(NOTHING, "nothing", 1, 256, word=0)
    step.side_effect = DriverError(700)  # an illegal address
    with pytest.raises(DriverError):
        gpu.launch(NOTHING, "nothing", 1, 256, word=0)


def test_a_launch_gets_the_memory_that_the_pool_held(install):
    cupy = install(90)
    kernel = cupy.RawModule.return_value.get_function.return_value
    kernel.side_effect = DriverError(2)
    release = cupy.get_default_memory_pool.return_value.free_all_blocks
    release.side_effect = lambda: setattr(kernel, "side_effect", None)
    registry.get("cuda").launch(NOTHING, "nothing", 1, 256, word=0)
    assert kernel.call_count == 2


@pytest.mark.parametrize("groups", [2**24 - 1, 2**24, 2**26 + 5])
def test_hip_is_never_given_2_to_the_32_threads(install, groups):
    cupy = install(94, is_hip=True)
    registry.get("hip").launch(NOTHING, "nothing", groups, 256, word=0)
    launches = cupy.RawModule.return_value.get_function.return_value.call_args_list
    sizes = [launch.args[0][0] * launch.args[1][0] for launch in launches]
    assert (max(sizes) < 2**32, sum(sizes)) == (True, 256 * groups)


def test_a_tensor_is_exported_while_its_gpu_is_pytorchs_current_one(install, monkeypatch):
    torch, cupy, current = optional_module("torch"), install(90, 90), [0]

    @contextmanager
    def selecting(index):
        current.append(index)
        yield
        current.pop()

    def from_dlpack(tensor):
        if current[-1] != 1:
            raise BufferError("the tensor is on another GPU")
        return MagicMock(shape=tuple(tensor.shape), dtype=np.dtype(np.float32))

    monkeypatch.setattr(torch.cuda, "device", selecting)
    cupy.from_dlpack = from_dlpack
    assert tensors.device_array(torch.ones(3), registry.get("cuda:1")).shape == (3,)
    assert current == [0]


def test_a_replay_gives_the_driver_new_pointers_on_the_right_gpu_and_stream(install):
    cupy, seen = install(90, 90), []
    gpu, selection = registry.get("cuda:1"), cupy.cuda.Device.return_value
    cupy.cuda.runtime.getDevice.return_value = 0
    cupy.cuda.alloc.side_effect = (SimpleNamespace(ptr=number << 32) for number in range(1, 99))

    def launch_kernel(function, *arguments):
        *grid, stream, parameters, _ = arguments
        addresses = struct.unpack("4Q", ctypes.string_at(parameters, 32))
        values = b"".join(map(ctypes.string_at, addresses, (8, 4, 12, 8)))
        depth = selection.__enter__.call_count - selection.__exit__.call_count
        seen.append((grid, stream, struct.unpack("=QI12sQ", values), depth))

    cupy.cuda.driver.launchKernel = launch_kernel
    for turn in range(4):
        cupy.cuda.get_current_stream.return_value.ptr = 70 + turn
        source = gpu.empty(8, np.uint64)
        with Call(source, None) as call:
            if call.replay("test", source) is None:
                target = call.output(None, (8,), np.uint64)
                gpu.launch(MIXED, "mixed", 3, 64, x=source[1:], n=5, s=b"twelve bytes", y=target)
    cupy.cuda.Device.assert_called_with(1)
    assert seen == [
        ([3, 1, 1, 64, 1, 1, 0], 72, ((5 << 32) + 8, 5, b"twelve bytes", 6 << 32), 1),
        ([3, 1, 1, 64, 1, 1, 0], 73, ((7 << 32) + 8, 5, b"twelve bytes", 8 << 32), 1),
    ]


def test_a_flag_is_read_from_host_memory_and_serves_only_its_own_stream(install):
    cupy = install(90)
    gpu, stream = registry.get("cuda"), cupy.cuda.get_current_stream.return_value
    cupy.cuda.alloc_pinned_memory, stream.ptr = bytearray, 0
    cupy.cuda.MemoryPointer.return_value.ptr, uploads = 1 << 32, []
    cupy.cuda.runtime.memcpyAsync = lambda _, host, size, *rest: uploads.append(
        np.frombuffer(ctypes.string_at(host, size), np.uint64)
    )
    first, second = gpu.flag(), gpu.flag()
    ctypes.c_uint64.from_address(int(uploads[0][second.offset // 8 + 1])).value = 1  # as a kernel
    assert (first.is_raised(), second.is_raised()) == (False, True)
    cupy.cuda.runtime.memsetAsync.assert_called_once_with(second.address, 0, 8, 0)
    stream.ptr = 77
    assert gpu.flag().address not in (first.address, second.address)
    stream.ptr = 0
    assert (gpu.flag() is second, second.is_raised(), len(uploads)) == (True, False, 1)


def test_only_a_plain_tensor_on_the_calls_stream_is_read_without_dlpack(install, monkeypatch):
    torch, cupy, gpu = optional_module("torch"), install(90), registry.get("cuda")
    monkeypatch.setattr(torch.cuda, "device", MagicMock())
    whole = torch.zeros((4, 6), dtype=torch.bfloat16)
    array = tensors.device_array(whole[1:], gpu, same_stream=True)
    assert (array.shape, array.dtype.name, array.offset) == ((3, 6), "bfloat16", 0)
    assert cupy.cuda.UnownedMemory.call_args.args[:2] == (whole.data_ptr() + 12, 36)
    others = torch.zeros(4, 6).T, torch.zeros(2, dtype=torch.cfloat).conj(), torch.zeros(4)[2:2]
    for tensor in others:
        tensors.device_array(tensor, gpu, same_stream=True)
    assert cupy.from_dlpack.call_count == len(others)


@pytest.mark.parametrize("first", [0, 10])
def test_a_view_of_freed_storage_never_reaches_a_kernel(install, first):
    torch, _, gpu = optional_module("torch"), install(90), registry.get("cuda")
    whole = torch.zeros(100, dtype=torch.int64)
    view = whole[first : first + 8]
    whole.untyped_storage().resize_(0)  # as FSDP does
    with pytest.raises(TypeError, match="storage was freed"):
        tensors.device_array(view, gpu, same_stream=True)
