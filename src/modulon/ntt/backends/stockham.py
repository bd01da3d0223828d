"""A transform as a series of Stockham passes, on the CPU or a GPU."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from modulon.device import arrays
from modulon.device.array_types import Array, on_gpu
from modulon.field.prime_fields import Field
from modulon.ntt import plan
from modulon.ntt.backends.protocol import Kernels, Lines


def transform(
    kernels: Kernels,
    field: Field,
    source: Array,
    target: Array,
    *,
    inverse: bool = False,
    offset: int = 1,
    check_range: Callable[[], None] | None = None,
) -> None:
    """Carry out `Backend.transform`. On a GPU, the first pass checks the range as it reads."""
    batch, size, width = target.shape
    lengths = kernels.pass_lengths(field, size.bit_length() - 1, batch * width)
    passes = plan.passes(field, lengths, inverse, offset)
    rows = max(source.shape[1], size >> lengths[0])
    must_resize = source.dtype != field.dtype or rows > source.shape[1]
    if check_range and (must_resize or len(passes) == 1 or isinstance(source, np.ndarray)):
        check_range()
        check_range = None
    if must_resize:
        source = resized(kernels, source, rows, field.dtype)
    if target.dtype == field.dtype:
        result = target
    elif must_resize and rows == size:
        result = source
    else:
        result = arrays.empty(kernels.device, target.shape, field.dtype)

    # Only the last pass can work in place. The others alternate so as to end in `result`, unless
    # the first must leave it alone.
    keep_result = check_range is not None or arrays.same_memory(source, result)
    to_scratch = keep_result or len(passes) % 2 == 1
    scratch, fetch_fault = result, None
    fault = on_gpu(source).device.zeros(1, np.uint32) if check_range else None
    for step in passes[:-1]:
        if to_scratch and scratch is result:
            scratch = arrays.empty(kernels.device, result.shape, field.dtype)
        written = scratch if to_scratch else result
        kernels.run_pass(step, source, written, fault)
        if fault is not None and fetch_fault is None:
            fetch_fault = fault.device.download_later(fault)
        source, to_scratch = written, not to_scratch
    kernels.run_pass(passes[-1], source, result, fault)
    # The later passes keep the GPU busy while the host waits for the first one's flag.
    if check_range and fetch_fault and fetch_fault()[0]:
        check_range()
    if result is not target:
        copy_rows(kernels, result, target)


def resized(kernels: Kernels, source: Array, rows: int, dtype: DTypeLike) -> Array:
    """Return a copy of `source` in words of `dtype`, cut or padded with zeros to `rows` rows."""
    target = arrays.empty(kernels.device, (source.shape[0], rows, source.shape[2]), dtype)
    copy_rows(kernels, source, target)
    return target


def copy_rows(
    kernels: Kernels,
    source: Array,
    target: Array,
    rows: range | None = None,
    prime: int | None = None,
) -> None:
    """Fill `target` with `rows` of `source` (by default all that fit) and then zeros."""
    batch, source_rows, width = source.shape
    rows = range(min(source_rows, target.shape[1])) if rows is None else rows
    lines = Lines(batch, len(rows) * width, source_rows * width, target.shape[1] * width)
    kernels.resize(source.reshape(-1)[rows.start * width :], target, lines, prime)
