"""The steps from a walk to a discovery. Each has a module with a generator `rows`."""

from collections.abc import Iterator

from modulon.bench.discovery import (
    digits,
    directions,
    equivalences,
    names,
    recurrences,
    selection,
    shards,
)
from modulon.bench.measure import Row, Settings
from modulon.device.base import Device
from modulon.device.gpu import Gpu


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    on_the_host = digits, names, recurrences, equivalences, shards, directions
    for step in (selection,) if isinstance(device, Gpu) else (*on_the_host, selection):
        yield from step.rows(device, settings)
