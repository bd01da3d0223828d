"""Reading a ``device=`` argument that may name several devices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from modulon.device import registry
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.errors import InputError

Wanted: TypeAlias = str | Device | Sequence[str | Device] | None


def all_of(wanted: Wanted, *, worth_a_gpu: bool) -> list[Device]:
    """``cuda:all`` is every card of a kind, as is ``auto`` if it picks one. Commas make a list."""
    if wanted is None:
        return [registry.host()]
    names = [name.strip() for name in wanted.split(",")] if isinstance(wanted, str) else wanted
    if not isinstance(names, Sequence):
        return [registry.get(names)]
    if not names:
        raise InputError("the list of devices is empty")
    return [device for name in names for device in _named(name, worth_a_gpu)]


def one_of(wanted: Wanted, local_rank: int, *, worth_a_gpu: bool) -> Device:
    """The devices are dealt to the ranks of a machine in turn. A bare ``cuda`` means them all."""
    if isinstance(wanted, str) and wanted in registry.KINDS:
        wanted += ":all"
    devices = all_of(wanted, worth_a_gpu=worth_a_gpu)
    return devices[local_rank % len(devices)]


def _named(name: str | Device, worth_a_gpu: bool) -> list[Device]:
    if name == "auto":
        return _like(registry.fastest("auto", worth_a_gpu=worth_a_gpu))
    if isinstance(name, str) and name.endswith(":all"):
        return _like(registry.get(name.removesuffix(":all")))
    return [registry.get(name)]


def _like(first: Device) -> list[Device]:
    """Where OpenCL lists both cards and processors, only the cards."""
    if not isinstance(first, Gpu):
        return [first]
    found = [device for device in registry.survey(first.kind) if isinstance(device, Gpu)]
    return [gpu for gpu in found if gpu.target.on_cpu == first.target.on_cpu]
