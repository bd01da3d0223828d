"""Reads a ``device=`` argument that may name several devices."""

from collections.abc import Sequence
from typing import TypeAlias

from modulon.device import registry
from modulon.device.base import Device
from modulon.errors import InputError
from modulon.parallel.backends import backend_for

DeviceNames: TypeAlias = str | Device | Sequence[str | Device] | None


def all_of(wanted: DeviceNames, *, worth_a_gpu: bool, needs_fp64: bool = False) -> list[Device]:
    """List the devices that `wanted` names, in a sequence or with commas.

    ``cuda:all`` is every GPU of a kind, as is ``auto`` if it picks one. With `needs_fp64`, those
    two leave out GPUs without doubles, and such a GPU is refused if it is named.
    """
    if wanted is None:
        return [registry.host()]
    return [device for name in _names(wanted) for device in _named(name, worth_a_gpu, needs_fp64)]


def one_of(
    wanted: DeviceNames, local_rank: int, *, worth_a_gpu: bool, needs_fp64: bool = False
) -> Device:
    """Deal the devices to the ranks of a machine in turn. A bare ``cuda`` means all its GPUs."""
    if isinstance(wanted, str) and wanted in registry.KINDS:
        wanted += ":all"
    devices = all_of(wanted, worth_a_gpu=worth_a_gpu, needs_fp64=needs_fp64)
    return devices[local_rank % len(devices)]


def has_auto(wanted: DeviceNames) -> bool:
    """Tell whether the choice of devices depends on the job."""
    return wanted is not None and any(map(registry.is_auto, _names(wanted)))


def _names(wanted: str | Device | Sequence[str | Device]) -> Sequence[str | Device]:
    names = [name.strip() for name in wanted.split(",")] if isinstance(wanted, str) else wanted
    if not isinstance(names, Sequence):
        names = [names]
    if not names:
        raise InputError("the list of devices is empty")
    return names


def _named(name: str | Device, worth_a_gpu: bool, needs_fp64: bool) -> list[Device]:
    if isinstance(name, str) and name.endswith(":all"):
        first = registry.get(name.removesuffix(":all"))
    else:
        first = registry.fastest(name, worth_a_gpu=worth_a_gpu, needs_fp64=needs_fp64)
        if name != "auto":
            return [first]
    return backend_for(first).all_alike(needs_fp64=needs_fp64)
