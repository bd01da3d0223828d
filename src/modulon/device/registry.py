"""Finding devices and reading ``device=`` arguments."""

import os
import re
import threading
from functools import cache

from modulon.device import cores, cpu, cupy_gpu
from modulon.device.base import PYTHON, Device, DeviceName
from modulon.device.gpu import AFTER_FORK, Gpu
from modulon.errors import DeviceError, InputError, InputTypeError

KINDS = ("cpu", "cuda", "hip", "opencl", "python")

_found: dict[str, list[Device] | str] = {}
_unusable: dict[str, dict[int, str]] = {}
_inherited: list[Gpu] = []  # kept alive: even releasing a context crashes a forked child
_discovering = threading.Lock()


def _discover(kind: str) -> list[Device]:
    if kind == "python":
        return [PYTHON]
    if kind == "cpu":
        return [cpu.device()]
    from modulon.device import opencl_gpu

    found = opencl_gpu.discover() if kind == "opencl" else cupy_gpu.discover(kind)
    reasons = {gpu.index: gpu.why_unusable for gpu in found if gpu.why_unusable}
    if reasons and len(reasons) == len(found):
        raise DeviceError(reasons[0])
    _unusable[kind] = reasons
    return [gpu for gpu in found if not gpu.why_unusable]


def find(kind: str) -> list[Device] | str:
    """The devices of one kind, or the reason why there are none."""
    if kind not in _found:
        with _discovering:
            try:
                if kind not in _found:
                    _found[kind] = _discover(kind) or "no GPU was found"
            except DeviceError as error:
                _found[kind] = str(error)
    return _found[kind]


def unusable(kind: str) -> dict[int, str]:
    """The reason why each unusable GPU of a kind is so, if `find` has found others that work."""
    return _unusable.get(kind, {})


def devices() -> list[Device]:
    """List the devices that are usable on this machine.

    Returns
    -------
    list of Device
        Each has a ``kind`` and a ``description``. A device, or its ``str``, is a valid
        ``device=`` argument.

    Examples
    --------
    >>> str(devices()[0])
    'cpu'
    """
    return [device for found in map(find, KINDS) if isinstance(found, list) for device in found]


def listing() -> list[tuple[str, bool, str]]:
    """Each device's name, whether it is usable, and its description or the reason why it is not."""
    rows = []
    for kind in KINDS:
        found = find(kind)
        if isinstance(found, str):
            rows.append((kind, False, found))
            continue
        threads = f"; {cores.threads()} threads" if kind == "cpu" else ""
        rows += [(str(device), True, device.description + threads) for device in found]
        rows += [(f"{kind}:{index}", False, why) for index, why in unusable(kind).items()]
    return rows


def get_or_host(device: DeviceName) -> Device:
    """The device for work that has no array to follow: the one named, or else the CPU."""
    return host() if device is None or is_auto(device) else get(device)


def is_auto(device: object) -> bool:
    return isinstance(device, str) and device == "auto"


def get(device: str | Device) -> Device:
    """The device with this name, or a `DeviceError` that says why it cannot be used."""
    if isinstance(device, Device):
        return device
    if not isinstance(device, str):
        raise InputTypeError(
            f"device must be a name such as 'cpu' or 'cuda:1', not {type(device).__name__}"
        )
    return _named(device)


def gpu(kind: str, index: int) -> Gpu:
    """The GPU of this kind and number, or a `DeviceError` that says why it cannot be used."""
    device = _named(f"{kind}:{index}")
    assert isinstance(device, Gpu)
    return device


@cache
def _named(name: str) -> Device:
    parts = re.fullmatch(r"([a-z]+)(?::(\d{1,6}))?", name)
    if parts is None or parts[1] not in KINDS:
        raise InputError(
            f"unknown device {name!r}: use {', '.join(KINDS)}, or a numbered one such as 'cuda:1'"
        )
    found = find(parts[1])
    if isinstance(found, str):
        raise DeviceError(f"device {name} is not usable: {found}")
    index = int(parts[2] or found[0].index)
    if reason := unusable(parts[1]).get(index):
        raise DeviceError(f"device {name} is not usable: {reason}")
    for device in found:
        if device.index == index:
            return device
    raise DeviceError(f"there is no device {name}: found only {', '.join(map(str, found))}")


def _forget_gpus_after_fork() -> None:
    for kind, found in _found.items():
        for device in found:
            if isinstance(device, Gpu):
                device.forked, _found[kind] = True, AFTER_FORK
                _inherited.append(device)
    _named.cache_clear()


os.register_at_fork(after_in_child=_forget_gpus_after_fork)


@cache
def has_extension() -> bool:
    """Whether the compiled extension is present, and so the ``cpu`` device."""
    return isinstance(find("cpu"), list)


@cache
def host() -> Device:
    """The ``cpu`` device, where work on host data runs by default.

    The reference never stands in for it unasked: it is slow, and its timing leaks keys.
    """
    return get("cpu")


def host_for(device: Device) -> Device:
    """Where a job on `device` does the parts that stay on the host."""
    return device if device.kind == "python" else host()


def fastest(name: str | Device, *, worth_a_gpu: bool, needs_fp64: bool = False) -> Device:
    """Read a command's ``--device``. ``auto`` is a GPU if the job repays starting one.

    With `needs_fp64`, ``auto`` passes over GPUs without doubles, and one that is named is refused.
    """
    if not is_auto(name):
        device = get(name)
        if needs_fp64 and isinstance(device, Gpu):
            device.require_fp64("this job")
        return device
    for kind in ("cuda", "hip", "opencl") if worth_a_gpu else ():
        for gpu in gpus(kind):
            if not gpu.target.on_cpu and (gpu.has_fp64 or not needs_fp64):
                return gpu
    return host()


def has_found_a_gpu() -> bool:
    """Whether the process has looked for a GPU and found one, so that its runtime is loaded."""
    lists = [found for found in [*_found.values()] if isinstance(found, list)]
    return any(isinstance(one, Gpu) and not one.target.on_cpu for found in lists for one in found)


def gpus(kind: str) -> list[Gpu]:
    """The usable GPUs of one kind."""
    return [device for device in find(kind) if isinstance(device, Gpu)]
