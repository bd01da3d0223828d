"""Reading a ``device=`` argument that may name several devices."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from modulon.device import registry
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.errors import InputError

Wanted: TypeAlias = str | Device | Sequence[str | Device] | None


def all_of(wanted: Wanted, *, worth_a_gpu: bool, needs_fp64: bool = False) -> list[Device]:
    """``cuda:all`` is every card of a kind, as is ``auto`` if it picks one. Commas make a list.

    With `needs_fp64`, those two leave out cards without doubles, and one that is named is refused.
    """
    if wanted is None:
        return [registry.host()]
    names = [name.strip() for name in wanted.split(",")] if isinstance(wanted, str) else wanted
    if not isinstance(names, Sequence):
        names = [names]
    if not names:
        raise InputError("the list of devices is empty")
    return [device for name in names for device in _named(name, worth_a_gpu, needs_fp64)]


def one_of(
    wanted: Wanted, local_rank: int, *, worth_a_gpu: bool, needs_fp64: bool = False
) -> Device:
    """The devices are dealt to the ranks of a machine in turn. A bare ``cuda`` means them all."""
    if isinstance(wanted, str) and wanted in registry.KINDS:
        wanted += ":all"
    devices = all_of(wanted, worth_a_gpu=worth_a_gpu, needs_fp64=needs_fp64)
    return devices[local_rank % len(devices)]


def _named(name: str | Device, worth_a_gpu: bool, needs_fp64: bool) -> list[Device]:
    if isinstance(name, str) and name.endswith(":all"):
        first = registry.get(name.removesuffix(":all"))
    else:
        first = registry.fastest(name, worth_a_gpu=worth_a_gpu, needs_fp64=needs_fp64)
        if name != "auto":
            return [first]
    if not isinstance(first, Gpu):
        return [first]
    # Where OpenCL lists both cards and processors, only the cards.
    alike = [gpu for gpu in registry.gpus(first.kind) if gpu.target.on_cpu == first.target.on_cpu]
    able: list[Device] = [gpu for gpu in alike if gpu.has_fp64 or not needs_fp64]
    if not able:
        first.require_fp64("this job")
    return able
