"""Making the tensors that a load fills, in the library and on the device that the caller names."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from modulon.arguments import is_integer, whole_number
from modulon.checkpoints.header import F4, ElementType, Entry
from modulon.device import arrays, registry, tensors
from modulon.device.array_types import Array, ResultArray, Untyped, on_gpu
from modulon.device.base import Device
from modulon.device.cupy_gpu import CupyGpu
from modulon.device.gpu import Gpu
from modulon.device.host_copies import PAGE_BYTES
from modulon.errors import DeviceError, InputError, InputTypeError

Place: TypeAlias = Untyped
"""A name, a `Device`, the number of a GPU, a ``torch.device``, or None."""

_BYTE = np.dtype(np.uint8)
_TORCH_ALIGNMENT = 64  # that of PyTorch's own allocator


class NumPy:
    """NumPy's arrays on the host, and modulon's own under OpenCL, as `to_device` gives them."""

    def __init__(self, device: Device) -> None:
        self.device = device

    def empty(self, entry: Entry) -> tuple[ResultArray, Array]:
        """Return a new tensor, and its memory as flat bytes."""
        array = arrays.empty(self.device, entry.shape, _numpy_type(entry.element))
        return array, array.reshape(-1).view(_BYTE)

    @contextmanager
    def on_stream(self) -> Iterator[None]:
        """Order the block's work on the stream that the library is using."""
        yield

    def wait(self) -> None:
        """Wait for the work on that stream."""
        if isinstance(self.device, Gpu):
            self.device.wait()


class CuPy(NumPy):
    device: CupyGpu

    def empty(self, entry: Entry) -> tuple[ResultArray, Array]:
        array, memory = super().empty(entry)
        return self.device.export(on_gpu(array)), memory

    @contextmanager
    def on_stream(self) -> Iterator[None]:
        with self.device.selected():
            yield


class PyTorch(NumPy):
    def empty(self, entry: Entry) -> tuple[ResultArray, Array]:
        torch, element, shape = sys.modules["torch"], entry.element, entry.shape
        dtype = getattr(torch, element.name, None)
        if dtype is None:
            raise InputTypeError(f"PyTorch {torch.__version__} has no type for {element.code}")
        if element is F4:
            if shape[-1] % 2:
                raise InputTypeError("PyTorch holds F4 in pairs, and the last axis is odd")
            shape = (*shape[:-1], shape[-1] // 2)
        words = np.dtype(f"i{dtype.itemsize}")
        if isinstance(self.device, CupyGpu):
            tensor, array = tensors.empty(self.device, shape, words)
            return tensor.view(dtype), array.reshape(-1).view(_BYTE)
        if not (nbytes := entry.nbytes):
            return torch.empty(shape, dtype=dtype, device="cpu"), np.empty(0, _BYTE)
        # Unlike PyTorch, NumPy asks for huge pages, and a large tensor should begin at one.
        alignment = PAGE_BYTES if nbytes >= 2 * PAGE_BYTES else _TORCH_ALIGNMENT
        spare = np.empty(nbytes + alignment, _BYTE)
        memory = spare[-spare.ctypes.data % alignment :][:nbytes]
        return torch.from_numpy(memory.view(words).reshape(shape)).view(dtype), memory

    @contextmanager
    def on_stream(self) -> Iterator[None]:
        gpu, cuda = self.device, sys.modules["torch"].cuda
        with (
            gpu.using(gpu.foreign_queue(cuda.current_stream(gpu.index).cuda_stream))
            if isinstance(gpu, CupyGpu)
            else nullcontext()
        ):
            yield


Framework: TypeAlias = NumPy


@cache
def _numpy_type(element: ElementType) -> np.dtype[Any]:
    if element.bits < 8:
        raise InputTypeError(f"NumPy and CuPy have no type for the packed bits of {element.code}")
    library = np if hasattr(np, element.name) else import_module("ml_dtypes")
    dtype: np.dtype[Any] = np.dtype(getattr(library, element.name))
    return dtype


def get(framework: object, place: Place) -> Framework:
    """Read the arguments ``framework`` and ``device`` of a load."""
    if not isinstance(framework, str):
        raise InputTypeError(f"framework must be a str, not {type(framework).__name__}")
    name = device_name(place)
    if framework in ("numpy", "np"):
        if str(name).startswith(("cuda", "hip")):
            raise InputError(f"NumPy has no arrays on {name}: use framework 'cupy' or 'pt'")
        return NumPy(registry.get_or_host(name))
    if framework in ("pt", "torch", "pytorch"):
        return PyTorch(_torch_device(name or "cpu"))
    if framework == "cupy":
        return CuPy(_cupy_device(name or "cuda"))
    raise InputError(f"framework is {framework!r}; it must be 'pt', 'numpy' or 'cupy'")


def device_name(place: Place) -> str | None:
    """Spell any way of naming a device as modulon does."""
    if is_integer(place):
        return f"cuda:{whole_number(place, 'device', 0, 999_999)}"
    torch = sys.modules.get("torch")
    if isinstance(place, str | Device) or (torch and isinstance(place, torch.device)):
        return str(place)
    if place is not None:
        raise InputTypeError(
            f"device must be a name, a GPU's number or a torch.device, not {type(place).__name__}"
        )
    return None


def _torch_device(name: str) -> Device:
    try:
        import torch
    except ImportError:
        raise InputError("PyTorch is not installed: install it, or use framework 'numpy'") from None
    if name.startswith("opencl"):
        raise InputError("PyTorch has no tensors on opencl: use framework 'numpy'")
    if not (gpu := re.fullmatch(r"(?:cuda|hip)(:.*)?", name)):
        return registry.get(name)
    if not torch.cuda.is_available():
        raise DeviceError(f"device {name} is not usable: PyTorch finds no GPU")
    kind = "hip" if torch.version.hip else "cuda"  # PyTorch calls either one cuda
    return registry.get(kind + (gpu[1] or f":{torch.cuda.current_device()}"))


def _cupy_device(name: str) -> Device:
    if not (gpu := re.fullmatch(r"(?:cuda|hip)(:.*)?", name)):
        raise InputError(f"CuPy has no arrays on {name}: use framework 'numpy'")
    kind = "hip" if registry.gpus("hip") else "cuda"
    first = registry.get(kind)
    assert isinstance(first, CupyGpu)
    return registry.get(kind + (gpu[1] or f":{first.cupy.cuda.runtime.getDevice()}"))
