"""Finding devices and reading ``device=`` arguments."""

import os
import re
import threading
from functools import cache

from modulon.device import cpu, cupy_gpu, opencl_gpu
from modulon.device.base import PYTHON, Device, DeviceName
from modulon.device.gpu import AFTER_FORK, Gpu
from modulon.errors import DeviceError, InputError, InputTypeError

KINDS = ("cpu", "cuda", "hip", "opencl", "python")

_found: dict[str, list[Device] | str] = {}
_unusable: dict[str, dict[int, str]] = {}
_disowned: list[Gpu] = []  # kept alive: even releasing a context crashes a forked child
_discovering = threading.Lock()


def _discover(kind: str) -> list[Device]:
    if kind == "python":
        return [PYTHON]
    if kind == "cpu":
        return [cpu.device()]
    found = opencl_gpu.discover() if kind == "opencl" else cupy_gpu.discover(kind)
    reasons = {gpu.index: gpu.why_unusable for gpu in found if gpu.why_unusable}
    if reasons and len(reasons) == len(found):
        raise DeviceError(reasons[0])
    _unusable[kind] = reasons
    return [gpu for gpu in found if not gpu.why_unusable]


def survey(kind: str) -> list[Device] | str:
    """The devices of one kind, or the reason why there are none."""
    if kind not in _found:
        with _discovering:
            try:
                if kind not in _found:
                    _found[kind] = _discover(kind) or "no card was found"
            except DeviceError as error:
                _found[kind] = str(error)
    return _found[kind]


def unusable(kind: str) -> dict[int, str]:
    """Where `survey` has found some cards, the reason why each other one cannot be used."""
    return _unusable.get(kind, {})


def devices() -> list[Device]:
    """The devices that are usable here. ``str(device)`` is a valid ``device=`` argument."""
    surveys = (survey(kind) for kind in KINDS)
    return [device for found in surveys if isinstance(found, list) for device in found]


def get_or_host(device: DeviceName) -> Device:
    """The device for work that has no array to follow: the one named, or else the CPU."""
    return host() if device is None else get(device)


def get(device: str | Device) -> Device:
    """The device with this name, or a `DeviceError` that says why it cannot be used."""
    if isinstance(device, Device):
        return device
    if not isinstance(device, str):
        raise InputTypeError(
            f"device must be a name such as 'cpu' or 'cuda:1', not {type(device).__name__}"
        )
    return _named(device)


@cache
def _named(name: str) -> Device:
    parts = re.fullmatch(r"([a-z]+)(?::(\d{1,6}))?", name)
    if parts is None or parts[1] not in KINDS:
        raise InputError(
            f"unknown device {name!r}: use {', '.join(KINDS)}, or a numbered one such as 'cuda:1'"
        )
    found = survey(parts[1])
    if isinstance(found, str):
        raise DeviceError(f"device {name} is not usable: {found}")
    index = int(parts[2] or found[0].index)
    if reason := unusable(parts[1]).get(index):
        raise DeviceError(f"device {name} is not usable: {reason}")
    for device in found:
        if device.index == index:
            return device
    raise DeviceError(f"there is no device {name}: found only {', '.join(map(str, found))}")


def _disown_gpus() -> None:
    for kind, found in _found.items():
        for device in found:
            if isinstance(device, Gpu):
                device.forked, _found[kind] = True, AFTER_FORK
                _disowned.append(device)
    _named.cache_clear()


os.register_at_fork(after_in_child=_disown_gpus)


@cache
def has_extension() -> bool:
    """Whether the compiled extension is present, and so the ``cpu`` device."""
    return isinstance(survey("cpu"), list)


@cache
def host() -> Device:
    """``cpu``, where work on host data runs by default.

    The reference never stands in for it unasked: it is slow, and its timing betrays keys.
    """
    return get("cpu")


def host_for(device: Device) -> Device:
    """Where a job on `device` does the parts that stay on the host."""
    return device if device is PYTHON else host()


def fastest(name: str | Device, *, worth_a_gpu: bool, needs_fp64: bool = False) -> Device:
    """Read a command's ``--device``. ``auto`` is a card if the job repays starting one.

    With `needs_fp64`, ``auto`` passes over cards without doubles, and one that is named is refused.
    """
    if not isinstance(name, str) or name != "auto":
        device = get(name)
        if needs_fp64 and isinstance(device, Gpu):
            device.require_fp64("this job")
        return device
    for kind in ("cuda", "hip", "opencl") if worth_a_gpu else ():
        for gpu in gpus(kind):
            if not gpu.target.on_cpu and (gpu.has_fp64 or not needs_fp64):
                return gpu
    return host()


def gpus(kind: str) -> list[Gpu]:
    """The usable GPUs of one kind."""
    return [device for device in survey(kind) if isinstance(device, Gpu)]
