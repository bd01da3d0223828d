"""What all devices share, and the record of the kernel that ran last."""

import threading
from typing import NamedTuple, TypeAlias


class Device:
    """A place where work runs. ``str(device)`` is a valid ``device=`` argument."""

    def __init__(self, kind: str, description: str, index: int = 0) -> None:
        self.kind = kind
        self.index = index
        self.description = description

    def __str__(self) -> str:
        return f"{self.kind}:{self.index}" if self.index else self.kind

    def __repr__(self) -> str:
        return f"<device {self}: {self.description}>"


DeviceName: TypeAlias = str | Device | None
"""A ``device=`` argument. None stands for the device that holds the data."""

PYTHON = Device("python", "the reference, in Python integers")


class KernelRun(NamedTuple):
    """A kernel and where it ran. On the CPU the variant is the instruction set."""

    name: str
    device: str
    variant: str = ""

    def __str__(self) -> str:
        return f"{self.name} on {self.device}" + (f" ({self.variant})" if self.variant else "")


class _Recent(threading.local):
    kernel: KernelRun | None = None


recent = _Recent()
"""Its `kernel` is the one that this thread ran last."""


def record_kernel(kernel: KernelRun | None) -> None:
    """Make `kernel` the one that `last_kernel` names."""
    recent.kernel = kernel


def record_reference(name: str) -> None:
    """Tell `last_kernel` that the Python reference of the operation `name` ran."""
    recent.kernel = KernelRun(name, PYTHON.kind)


def last_kernel() -> str | None:
    """Name the kernel that this thread ran last.

    Returns
    -------
    str or None
        Text such as ``"hashes.absorb_rescue on cpu (avx2)"``, or None if no kernel has run. It is
        for people to read: kernel names may change between releases.

    Examples
    --------
    >>> from modulon import ntt
    >>> _ = ntt.forward([1, 2], device="python")
    >>> last_kernel()
    'ntt.reference on python'
    """
    return None if recent.kernel is None else str(recent.kernel)
