"""Transforms and products on the ``python`` device, which runs the reference."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from modulon.device.array_types import Array, on_host
from modulon.device.base import Device, record_reference
from modulon.ntt import reference
from modulon.ntt.backends.protocol import RangeCheck
from modulon.ntt.plan import Transform


@dataclass
class PythonBackend:
    device: Device

    def transform(
        self, transform: Transform, source: Array, target: Array, check: RangeCheck = None
    ) -> None:
        if check:
            check()
        field, offset, inverse = transform
        operation = reference.inverse if inverse else reference.forward
        zeros = [0] * (target.shape[1] - source.shape[1])
        _map_columns(lambda column: operation(column + zeros, field, offset), target, source)

    def multiply(self, f: Array, g: Array, target: Array, modulus: int) -> None:
        _map_columns(lambda left, right: reference.multiply(left, right, modulus), target, f, g)


def _map_columns(operation: Callable[..., list[int]], target: Array, *sources: Array) -> None:
    record_reference("ntt.reference")
    for batch, column in np.ndindex(len(target), target.shape[2]):
        result = operation(*(on_host(source)[batch, :, column].tolist() for source in sources))
        on_host(target)[batch, :, column] = np.array(result, target.dtype)
