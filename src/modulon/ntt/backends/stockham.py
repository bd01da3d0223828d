"""Runs transforms on contiguous (batch, rows, width) arrays in one device's memory."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from modulon.device import arrays
from modulon.device.base import Device, record_reference
from modulon.device.gpu import Gpu
from modulon.field.prime_fields import Field
from modulon.ntt import plan, reference
from modulon.ntt.backends import cpu
from modulon.ntt.backends.cpu import CpuKernels
from modulon.ntt.backends.gpu import GpuKernels
from modulon.ntt.backends.protocol import Kernels, Lines


@cache
def kernels_for(device: Device) -> Kernels:
    return GpuKernels(device) if isinstance(device, Gpu) else CpuKernels()


def transform(
    device: Device,
    field: Field,
    source: Any,
    target: Any,
    *,
    inverse: bool = False,
    offset: int = 1,
    refuse: Callable[[], None] | None = None,
) -> None:
    """Fill `target` with the transform of `source`, which may be the same array.

    The source may have a smaller power of two of rows, and is then padded with zeros. Words are
    unsigned, of 32 or 64 bits. If `refuse` is given, a GPU checks the source's range as it reads
    it; unless that shows all to be well it calls `refuse`, and leaves `target` as it was.
    """
    batch, size, width = target.shape
    if device.kind == "python":
        _reference(field, source, target, inverse, offset)
        return
    kernels = kernels_for(device)
    lengths = kernels.split(field, size.bit_length() - 1, batch * width)
    passes = plan.passes(field, lengths, inverse, offset)
    rows = max(source.shape[1], size >> lengths[0])
    must_resize = source.dtype != field.dtype or rows > source.shape[1]
    if refuse and (must_resize or len(passes) == 1):
        refuse()
        refuse = None
    if must_resize:
        source = resized(device, source, rows, field.dtype)
    if target.dtype == field.dtype:
        result = target
    else:
        result = source if must_resize and rows == size else _like(device, target, field.dtype)

    # Only the last pass can work in place. The others alternate so as to end in `result`, unless
    # the first must leave it alone.
    keep_result = refuse is not None or arrays.same_memory(source, result)
    to_scratch = keep_result or len(passes) % 2 == 1
    scratch = fault = verdict = None
    if refuse and isinstance(device, Gpu):
        fault = device.zeros((1,), np.uint32)
    for step in passes[:-1]:
        if to_scratch and scratch is None:
            scratch = _like(device, result, field.dtype)
        written = scratch if to_scratch else result
        kernels.run_pass(step, source, written, fault)
        if fault is not None and verdict is None:
            verdict = fault.device.download_later(fault)
        source, to_scratch = written, not to_scratch
    kernels.run_pass(passes[-1], source, result, fault)
    # The later passes keep the card busy while the host hears from the first.
    if refuse and verdict and verdict()[0]:
        refuse()
    if result is not target:
        copy_rows(device, result, target)


def short_transform(
    field: Field, source_rows: int, shape: tuple[int, int, int], inverse: bool, offset: int
) -> Callable[[Any], Any] | None:
    """`transform` into a new array on one CPU thread, with all its planning done beforehand.

    None if the source would have to be padded, or a third pass would need scratch.
    """
    batch, size, width = shape
    lengths = CpuKernels().split(field, size.bit_length() - 1, batch * width)
    if len(lengths) > 2 or source_rows < size >> lengths[0]:
        return None
    steps = zip(plan.passes(field, lengths, inverse, offset), (source_rows, size), strict=False)
    launches, dtype = [cpu.launcher(step, shape, rows, 1) for step, rows in steps], field.dtype

    def run(source: Any) -> Any:
        target = np.empty(shape, dtype)
        for launch in launches:
            launch(source, target)
            source = target
        return target

    return run


def _like(device: Device, array: Any, dtype: DTypeLike) -> Any:
    return arrays.empty(device, array.shape, dtype)


def resized(device: Device, source: Any, rows: int, dtype: DTypeLike) -> Any:
    """A copy of `source` in words of `dtype`, cut or padded with zeros to `rows` rows."""
    target = arrays.empty(device, (source.shape[0], rows, source.shape[2]), dtype)
    copy_rows(device, source, target)
    return target


def copy_rows(
    device: Device, source: Any, target: Any, rows: range | None = None, prime: int | None = None
) -> None:
    """Fill `target` with `rows` of `source` (by default all that fit) and then zeros."""
    batch, source_rows, width = source.shape
    rows = range(min(source_rows, target.shape[1])) if rows is None else rows
    lines = Lines(batch, len(rows) * width, source_rows * width, target.shape[1] * width)
    kernels_for(device).resize(source.reshape(-1)[rows.start * width :], target, lines, prime)


def _reference(field: Field, source: Any, target: Any, inverse: bool, offset: int) -> None:
    record_reference("ntt.reference")
    operation = reference.inverse if inverse else reference.forward
    zeros = [0] * (target.shape[1] - source.shape[1])
    for batch, column in np.ndindex(len(target), target.shape[2]):
        values = operation(source[batch, :, column].tolist() + zeros, field, offset)
        target[batch, :, column] = np.array(values, target.dtype)
