"""A transform as a series of Stockham passes, on the CPU or a GPU."""

from functools import lru_cache

import numpy as np
from numpy.typing import DTypeLike

from modulon.device import arrays
from modulon.device.array_types import Array, on_gpu
from modulon.field.modular import montgomery_constants
from modulon.ntt import plan
from modulon.ntt.backends.protocol import Kernels, RangeCheck
from modulon.ntt.plan import Transform


def transform(
    kernels: Kernels, transform: Transform, source: Array, target: Array, check: RangeCheck = None
) -> None:
    """Carry out `Backend.transform`. On a GPU, the first pass checks the range as it reads."""
    dtype, (batch, size, width) = transform.field.dtype, target.shape
    lengths = kernels.pass_lengths(transform.field, size.bit_length() - 1, batch * width)
    passes = plan.passes(transform, lengths)
    rows = max(source.shape[1], size >> lengths[0])
    must_resize = source.dtype != dtype or rows > source.shape[1]
    if check and (must_resize or len(passes) == 1 or isinstance(source, np.ndarray)):
        check()
        check = None
    if must_resize:
        source = resized(kernels, source, rows, dtype)
    if target.dtype == dtype:
        result = target
    elif must_resize and rows == size:
        result = source
    else:
        result = arrays.empty(kernels.device, target.shape, dtype)

    # Only the last pass can work in place. The others alternate so as to end in `result`, unless
    # the first must leave it alone.
    keep_result = check is not None or arrays.same_memory(source, result)
    to_scratch = keep_result or len(passes) % 2 == 1
    scratch, fault = result, on_gpu(source).device.flag() if check else None
    for step in passes[:-1]:
        if to_scratch and scratch is result:
            scratch = arrays.empty(kernels.device, result.shape, dtype)
        written = scratch if to_scratch else result
        kernels.run_pass(step, source, written, fault)
        if fault is not None and step is passes[0]:
            fault.mark()
        source, to_scratch = written, not to_scratch
    kernels.run_pass(passes[-1], source, result, fault)
    # The later passes keep the GPU busy while the host waits for the first one's flag.
    if check and fault is not None and fault.is_raised():
        check()
    if result is not target:
        copy_rows(kernels, result, target)


def resized(kernels: Kernels, source: Array, rows: int, dtype: DTypeLike) -> Array:
    """Return a copy of `source` in words of `dtype`, cut or padded with zeros to `rows` rows."""
    target = arrays.empty(kernels.device, (source.shape[0], rows, source.shape[2]), dtype)
    copy_rows(kernels, source, target)
    return target


def copy_rows(
    kernels: Kernels, source: Array, target: Array, rows: range | None = None, prime: int = 0
) -> None:
    """Fill `target` with `rows` of `source` (by default all that fit) and then zeros.

    The two may have words of different sizes. With a `prime`, the words are reduced modulo it.
    """
    _, source_rows, width = source.shape
    rows = range(min(source_rows, target.shape[1])) if rows is None else rows
    kernels.launch(
        "resize",
        target.size,
        record=False,
        source=source.reshape(-1)[rows.start * width :],
        source_bytes=source.dtype.itemsize,
        source_pitch=source_rows * width,
        target=target,
        target_bytes=target.dtype.itemsize,
        target_pitch=target.shape[1] * width,
        length=len(rows) * width,
        **_modulus_arguments(prime),
    )


@lru_cache(maxsize=256)
def _modulus_arguments(prime: int) -> dict[str, int]:
    words = montgomery_constants([prime])[0].tolist() if prime else [0] * 4
    return dict(zip(("p", "negative_inverse", "one", "r_squared"), words, strict=True))
