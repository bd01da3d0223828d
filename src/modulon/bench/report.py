"""A benchmark's results as JSON, with the machine that gave them."""

import json
import platform
from collections.abc import Sequence
from dataclasses import asdict
from importlib import metadata, util
from pathlib import Path
from typing import Any

from modulon.bench.measure import Row
from modulon.device import cores, registry
from modulon.device.base import Device
from modulon.io import files

_PACKAGES = {"modulon", "numpy", "python-flint", "cryptography", "tink", "ramanujantools"}


def start(devices: Sequence[Device]) -> dict[str, Any]:
    installed = {package.name: package.version for package in metadata.distributions()}
    versions = {name: installed[name] for name in sorted(_PACKAGES & installed.keys())}
    return {
        "format": "modulon-bench",
        "version": 1,
        "hardware": {str(device): device.description for device in (registry.host(), *devices)},
        "threads": cores.threads(),
        "software": {"python": platform.python_version(), **versions},
        "rows": [],
    }


def add(report: dict[str, Any], row: Row, folder: Path | None) -> None:
    """Add a row, and keep the report so far: a whole run is long, and may be cut short."""
    report["rows"].append({**asdict(row), "ratio": row.ratio, "met": row.met})
    if folder is not None:
        with files.writing_text(folder / "bench.json") as file:
            json.dump(report, file, indent=1)


def draw(report: dict[str, Any], folder: Path) -> bool:
    """Write the charts, or return False if Matplotlib is missing."""
    if util.find_spec("matplotlib") is None:
        return False
    from modulon.bench import charts

    title = "\n".join(f"{name}: {text}" for name, text in report["hardware"].items())
    charts.ratios(report["rows"], title, folder / "ratios.png")
    charts.sizes(report["rows"], title, folder / "sizes.png")
    return True
