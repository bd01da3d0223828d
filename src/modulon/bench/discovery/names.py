"""Declared."""

from collections.abc import Iterator

from modulon.bench.measure import Row, Settings
from modulon.device.base import Device


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    raise NotImplementedError
