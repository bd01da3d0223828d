"""The tensors that a save reads: their types, their devices and their bytes."""

import sys
from collections import Counter
from collections.abc import Mapping
from functools import cache

import numpy as np

from modulon.checkpoints.header import F4, METADATA, TYPES, ElementType, Entry, check_text, quoted
from modulon.device import arrays, registry, tensors
from modulon.device.array_types import Array, Untyped
from modulon.device.base import Device
from modulon.errors import InputError, InputTypeError

_BY_NAME = {element.name: element for element in TYPES.values()}


def describe(named: object) -> dict[str, Entry]:
    """Check a caller's tensors, and give each one's type and shape."""
    if not isinstance(named, Mapping):
        raise InputTypeError(f"tensors must be a dict of arrays, not {type(named).__name__}")
    if METADATA in named:
        raise InputError(f"no tensor may be named {METADATA}: pass metadata= for that")
    entries = {}
    for name, tensor in named.items():
        check_text(name, "a tensor's name")
        try:
            entries[name] = _entry(tensor)
        except InputTypeError as error:
            raise InputTypeError(f"cannot save {quoted(name)}: {error}") from None
    return entries


def _entry(tensor: Untyped) -> Entry:
    is_array = isinstance(tensor, np.ndarray | np.generic) or arrays.is_foreign(tensor)
    if not (is_array and hasattr(tensor, "dtype")):
        raise InputTypeError(f"it must be an array or a tensor, not {type(tensor).__name__}")
    arrays.home_of(tensor)  # which refuses sparse tensors, and those on other kinds of device
    if tensors.is_tensor(tensor):
        tensors.require_values(tensor)
    element, shape = _element(tensor.dtype), tuple(tensor.shape)
    if element is F4:
        if not shape:
            raise InputTypeError("a pair of F4 values needs an axis")
        shape = (*shape[:-1], 2 * shape[-1])
    return Entry(element, shape)


@cache
def _element(dtype: Untyped) -> ElementType:
    name = dtype.name if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")
    if name not in _BY_NAME:
        raise InputTypeError(f"safetensors has no type for {name}")
    return _BY_NAME[name]


def main_device(named: Mapping[str, object], entries: Mapping[str, Entry]) -> Device:
    """Find the device that holds the most bytes."""
    sizes: Counter[Device | None] = Counter()
    for name, entry in entries.items():
        sizes[arrays.home_of(named[name])] += entry.nbytes
    return registry.get_or_host(max(sizes, key=sizes.__getitem__, default=None))


def finished_bytes(tensor: Untyped, entry: Entry) -> Array:
    """Give a tensor's values as flat little-endian bytes, once its stream has computed them."""
    with arrays.Call(tensor, None) as call:
        if entry.element is F4:
            tensor = tensor.view(sys.modules["torch"].uint8)  # few of its own kernels exist
        elif not tensors.is_tensor(tensor):
            tensor = call.array(tensor)
            if not tensor.dtype.isnative:
                tensor = arrays.move(tensor, None).astype(tensor.dtype.newbyteorder("<"))
        flat = call.bytes(tensor, "a tensor")
        if call.home:
            call.home.wait()
    return flat
