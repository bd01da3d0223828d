"""Benchmarks beside their peers. Each result is checked before it is timed.

Each topic is a module with a generator ``rows(device, settings)``.
"""

from collections.abc import Iterator, Sequence
from importlib import import_module

from modulon.bench.measure import Row, Settings
from modulon.device import registry
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.errors import InputError

TOPICS = (
    "startup",
    "hashes",
    "ntt",
    "merkle",
    "aes",
    "aes_study",
    "rns",
    "cmf",
    "search",
    "convergents",
    "float_pass",
    "cluster",
)  # fmt: skip


def default_devices() -> list[Device]:
    """The CPU, and each card once: OpenCL is timed unasked only where nothing else reaches one."""
    cards = [d for d in registry.devices() if isinstance(d, Gpu) and not d.target.on_cpu]
    return [registry.get("cpu"), *([card for card in cards if card.kind != "opencl"] or cards)]


def run(topics: Sequence[str], devices: Sequence[Device], settings: Settings) -> Iterator[Row]:
    for topic in topics:
        if topic not in TOPICS:
            raise InputError(f"unknown topic {topic!r}: use {', '.join(TOPICS)}")
    if any(device.kind == "python" for device in devices):
        raise InputError("the python device is the reference, and is not timed")
    for device in devices:
        for topic in topics:
            yield from import_module(f"modulon.bench.{topic}").rows(device, settings)
