"""Benchmarks that compare modulon with its peers. Each result is checked before it is timed.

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
    "transfers",
    "checkpoints",
    "rns",
    "cmf",
    "search",
    "directions",
    "discovery",
    "convergents",
    "float_pass",
    "cluster",
)


def default_devices() -> list[Device]:
    """List the CPU and each GPU once. OpenCL is included only if nothing else reaches a GPU."""
    gpus = [d for d in registry.devices() if isinstance(d, Gpu) and not d.target.on_cpu]
    return [registry.get("cpu"), *([gpu for gpu in gpus if gpu.kind != "opencl"] or gpus)]


def run(topics: Sequence[str], devices: Sequence[Device], settings: Settings) -> Iterator[Row]:
    """Time each topic on each device, and yield the rows as they are measured."""
    for topic in topics:
        if topic not in TOPICS:
            raise InputError(f"unknown topic {topic!r}: use {', '.join(TOPICS)}")
    if any(device.kind == "python" for device in devices):
        raise InputError("the python device is the reference, and is not timed")
    for device in devices:
        for topic in topics:
            yield from import_module(f"modulon.bench.{topic}").rows(device, settings)
