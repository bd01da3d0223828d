"""PyTorch's tensors: their memory as plain arrays, and the rules for writing into them.

PyTorch is never imported here. A caller who holds a tensor has imported it.
"""

import math
import sys
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from modulon.device.array_types import DeviceArray, HostArray, Untyped
from modulon.device.cupy_gpu import CupyGpu
from modulon.errors import InputError, InputTypeError

Tensor: TypeAlias = Untyped
"""A ``torch.Tensor``."""

_NUMPY_NAMES = frozenset(np.dtype(code).name for code in "?bBhHiIqQefdFD")


def is_tensor(data: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(data, torch.Tensor)


def place_of(tensor: Tensor) -> tuple[str, int] | None:
    """The kind and number of the GPU that holds a tensor, or None for the host."""
    torch = sys.modules["torch"]
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        raise InputTypeError("a tensor is sparse, nested or quantized: it must be a dense one")
    if tensor.is_cpu:
        return None
    if not tensor.is_cuda:
        raise InputTypeError(f"a tensor is on {tensor.device}: move it to cpu or cuda")
    return "hip" if torch.version.hip else "cuda", tensor.get_device()


def require_values(tensor: Tensor) -> None:
    """Refuse the tensors of sharded, quantized and lazy models whose memory is not their values."""
    torch = sys.modules["torch"]
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise InputTypeError(
            f"a {type(tensor).__name__} keeps its values elsewhere: pass a plain tensor, "
            "such as a DTensor's full_tensor()"
        )
    if torch.nn.parameter.is_lazy(tensor) or (
        tensor.numel() and not tensor.untyped_storage().nbytes()
    ):
        raise InputTypeError(
            "a tensor has no values: it is not initialized, or its storage was freed"
        )


def host_array(tensor: Tensor) -> HostArray:
    """A host tensor's values, in its own memory unless it is a conjugated or negated view."""
    words, dtype = _in_numpy_type(tensor)
    array: HostArray = words.numpy()
    return array if dtype is None else array.view(dtype)


def device_array(tensor: Tensor, gpu: CupyGpu, *, same_stream: bool = False) -> DeviceArray:
    """A GPU tensor's values, in its own memory unless it is strided, conjugated or negated.

    Unless CuPy and PyTorch are known to be on the `same_stream`, DLPack orders their work.
    """
    is_plain = tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())
    if same_stream and is_plain and (address := tensor.data_ptr()) and tensor.numel():
        require_values(tensor)  # a view of freed storage may have a pointer that is not null
        memory = gpu.borrow(address, tensor.nbytes, tensor)
        return DeviceArray(gpu, memory, 0, tuple(tensor.shape), _numpy_type(tensor.dtype))
    words, dtype = _in_numpy_type(tensor)
    # PyTorch keeps a current GPU of its own, and exports tensors from no other.
    with gpu.selected(), sys.modules["torch"].cuda.device(gpu.index):
        array = gpu.adopt(gpu.cupy.from_dlpack(words))
    return array if dtype is None else array.view(dtype)


def as_bytes(tensor: Tensor) -> Tensor:
    """The bytes of a tensor's values, whatever their type, as a flat uint8 tensor."""
    place_of(tensor)
    dense = _resolved(tensor).contiguous()
    # With one element or none, any stride counts as contiguous, but only 1 allows a view.
    return dense.as_strided((dense.numel(),), (1,)).view(sys.modules["torch"].uint8)


def _resolved(tensor: Tensor) -> Tensor:
    """A tensor whose memory holds its values, which that of a lazy ``conj()`` does not."""
    require_values(tensor)
    if tensor.is_conj() or tensor.is_neg():
        return tensor.detach().resolve_conj().resolve_neg()
    return tensor.detach()


def _in_numpy_type(tensor: Tensor) -> tuple[Tensor, np.dtype[Any] | None]:
    """A tensor that NumPy and CuPy can import, and the type to view it as, if not its own."""
    tensor, dtype = _resolved(tensor), _added_type(tensor.dtype)
    if dtype is None:
        return tensor, None
    return tensor.view(_torch_type(np.dtype(f"i{dtype.itemsize}"))), dtype


@cache
def _added_type(dtype: Untyped) -> np.dtype[Any] | None:
    """Find ml_dtypes' twin of a PyTorch type such as bfloat16, or None if NumPy has the type."""
    name = str(dtype).removeprefix("torch.")
    if name in _NUMPY_NAMES:
        return None
    import ml_dtypes

    if not hasattr(ml_dtypes, name):
        raise InputTypeError(f"NumPy has no type for {dtype}: view the tensor as torch.uint8")
    added: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return added


@cache
def _numpy_type(dtype: Untyped) -> np.dtype[Any]:
    added = _added_type(dtype)
    return np.dtype(str(dtype).removeprefix("torch.")) if added is None else added


@cache
def _torch_type(dtype: np.dtype[Any]) -> Untyped:
    return getattr(sys.modules["torch"], dtype.name)


def from_host(array: HostArray) -> Tensor:
    """The same memory as a tensor."""
    torch = sys.modules["torch"]
    if array.dtype.type.__module__ != "ml_dtypes":
        return torch.from_numpy(array)
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(_torch_type(array.dtype))


def empty(gpu: CupyGpu, shape: Sequence[int], dtype: DTypeLike) -> tuple[Tensor, DeviceArray]:
    """A new tensor on PyTorch's current stream, and its memory.

    ``record_stream`` protects only memory that PyTorch's own allocator gave out.
    """
    torch, item = sys.modules["torch"], np.dtype(dtype)
    options = {"dtype": _torch_type(item), "device": torch.device("cuda", gpu.index)}
    nbytes = math.prod(shape) * item.itemsize
    try:
        tensor = torch.empty(shape, **options)
    except torch.cuda.OutOfMemoryError:
        gpu.release_spare_memory()
        try:
            tensor = torch.empty(shape, **options)
        except torch.cuda.OutOfMemoryError as error:
            raise MemoryError(f"{gpu} has no room for {nbytes:,} more bytes") from error
    # An empty tensor has a null pointer, which to a kernel means that there is no array.
    memory = gpu.borrow(tensor.data_ptr(), nbytes, tensor) if nbytes else gpu.empty(0, item).memory
    return tensor, DeviceArray(gpu, memory, 0, tuple(shape), item)


def view(tensor: Tensor, array: DeviceArray) -> Tensor:
    """Make a tensor of `array`, which lies in the memory that `empty` gave with `tensor`."""
    dtype = _torch_type(array.dtype)
    if array.shape == tensor.shape and dtype == tensor.dtype:
        return tensor
    part = as_bytes(tensor)[array.offset : array.offset + array.nbytes]
    return part.view(dtype).reshape(array.shape)


def check_writable(tensor: Tensor) -> None:
    """Refuse what PyTorch's own ``out=`` refuses, and views whose memory is not their values."""
    torch = sys.modules["torch"]
    is_dual = torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None
    if is_dual or (tensor.requires_grad and torch.is_grad_enabled()):
        raise InputError(
            "out requires grad, and what is written there has no gradient: "
            "pass out.detach(), or call under torch.no_grad()"
        )
    if tensor.is_inference() and not torch.is_inference_mode_enabled():
        raise InputError("out is an inference tensor: write to it under torch.inference_mode()")
    if tensor.is_conj() or tensor.is_neg():
        raise InputError("out is a conjugated or negated view: pass the tensor that it views")


def mark_written(data: object) -> None:
    """Tell autograd that a tensor is about to change. Other kinds of array need nothing.

    A backward pass that saved the tensor, or any view of it, then raises and gives no gradient.
    """
    if is_tensor(data):
        sys.modules["torch"].autograd.graph.increment_version(data)
