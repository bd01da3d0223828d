"""What all devices share, and the record of the kernel that ran last."""

import threading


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


PYTHON = Device("python", "the reference, in Python integers")

_recent = threading.local()


def record_kernel(where: str, name: str) -> None:
    """Note for `last_kernel` that `name` ran on `where`, a device and perhaps its variant."""
    _recent.kernel = (where, name)


def last_kernel() -> str | None:
    """Name the kernel that this thread ran last, such as ``"hashes.absorb on cpu (avx2)"``.

    The text is for people to read: kernel names may change between releases.
    """
    recent = getattr(_recent, "kernel", None)
    return None if recent is None else f"{recent[1]} on {recent[0]}"
