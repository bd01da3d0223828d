"""Finding devices and reading ``device=`` arguments."""

import os
import re
import threading
import warnings
from functools import cache

from modulon.device import cpu, cupy_gpu, opencl_gpu
from modulon.device.base import PYTHON, Device
from modulon.device.gpu import AFTER_FORK, Gpu
from modulon.errors import DeviceError, InputError, InputTypeError

KINDS = ("cpu", "cuda", "hip", "opencl", "python")

_found: dict[str, list[Device] | str] = {}
_disowned: list[Gpu] = []  # kept alive: even releasing a context crashes a forked child
_discovering = threading.Lock()


def _discover(kind: str) -> list[Device]:
    if kind == "python":
        return [PYTHON]
    if kind == "cpu":
        return [cpu.device()]
    return [*(opencl_gpu.discover() if kind == "opencl" else cupy_gpu.discover(kind))]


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


def devices() -> list[Device]:
    """The devices that are usable here. ``str(device)`` is a valid ``device=`` argument."""
    surveys = (survey(kind) for kind in KINDS)
    return [device for found in surveys if isinstance(found, list) for device in found]


def get(device: str | Device) -> Device:
    """The device with this name, or a `DeviceError` that says why it cannot be used."""
    if isinstance(device, Device):
        return device
    if not isinstance(device, str):
        raise InputTypeError(f"device must be a name such as 'cpu' or 'cuda:1', not {device!r}")
    return _named(device)


@cache
def _named(name: str) -> Device:
    parts = re.fullmatch(r"([a-z]+)(?::(\d{1,6}))?", name)
    if parts is None or parts[1] not in KINDS:
        raise InputError(
            f"unknown device {name!r}: use {', '.join(KINDS)}, or a numbered one such as 'cuda:1'"
        )
    kind, index = parts[1], int(parts[2] or 0)
    found = survey(kind)
    if isinstance(found, str):
        raise DeviceError(f"device {name} is not usable: {found}")
    if index >= len(found):
        raise DeviceError(f"there is no device {name}: found only {', '.join(map(str, found))}")
    return found[index]


def _disown_gpus() -> None:
    for kind, found in _found.items():
        for device in found:
            if isinstance(device, Gpu):
                device.forked, _found[kind] = True, AFTER_FORK
                _disowned.append(device)
    _named.cache_clear()


os.register_at_fork(after_in_child=_disown_gpus)


@cache
def host() -> Device:
    """Where work on host data runs by default: ``cpu``, or failing that ``python``."""
    found = survey("cpu")
    if isinstance(found, list):
        return found[0]
    warnings.warn(f"{found}; using the slow Python reference", RuntimeWarning, stacklevel=2)
    return PYTHON


def fastest(name: str, *, worth_a_gpu: bool) -> Device:
    """Read a command's ``--device``. ``auto`` is a card if the job repays starting one."""
    if name != "auto":
        return get(name)
    if worth_a_gpu:
        for kind in ("cuda", "hip", "opencl"):
            found = survey(kind)
            if isinstance(found[0], Gpu) and not found[0].target.on_cpu:
                return found[0]
    return host()
