"""The share of the processor that Linux's control groups allow, as ``docker --cpus`` sets it."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

_PROCESS = Path("/proc/self")


def cpu_quota() -> int | None:
    """The tightest quota of this process's groups and their parents, in cores, rounded up."""
    return min(filter(None, map(_quota_of, _groups())), default=None)


def _quota_of(group: Path) -> int | None:
    # A group without a quota has no such files, or "max" in version 2, or -1 in version 1.
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        match " ".join(_text(group / name) for name in names).split():
            case [quota, period] if quota.isdecimal():
                return -(-int(quota) // int(period))
    return None


def _groups() -> Iterator[Path]:
    """The folder of each group that holds this process, as far up as the mounts show them."""
    paths = {}
    for line in _text(_PROCESS / "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            paths["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _text(_PROCESS / "mountinfo").split("\n"):
        mount, _, system = (part.split(" ") for part in line.partition(" - "))
        kind, options = system[0], system[-1].split(",")
        if kind in paths and (kind == "cgroup2" or "cpu" in options):
            # A container's mount begins at its own group, and not at the hierarchy's root.
            root, folder = map(_unescaped, mount[3:5])
            if paths[kind].is_relative_to(root):
                group = paths[kind].relative_to(root)
                yield from (Path(folder, part) for part in (group, *group.parents))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)


def _text(path: Path) -> str:
    with suppress(OSError):
        return os.fsdecode(path.read_bytes())
    return ""
