"""Saves a benchmark's results as JSON and as charts."""

import json
import platform
from collections.abc import Sequence
from importlib import metadata, util
from pathlib import Path

from modulon.bench.measure import Row, samples_of, spread_of
from modulon.bench.records import Report, RowRecord
from modulon.device import cores, registry
from modulon.device.base import Device
from modulon.io import files

_PACKAGES = {"modulon", "numpy", "python-flint", "cryptography", "tink", "ramanujantools"}


def start(devices: Sequence[Device]) -> Report:
    """Describe the hardware and the software, in a report that has no rows yet."""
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


def add(report: Report, row: Row, folder: Path | None) -> None:
    """Add a row, and save the report so far: a whole run is long, and may be cut short."""
    record = RowRecord(
        work=row.work,
        device=row.device,
        value=row.value,
        unit=row.unit,
        peer=row.peer,
        peer_value=row.peer_value,
        quoted=row.quoted,
        target=row.target,
        ratio=row.ratio,
        met=row.met,
        samples=[*samples_of(row.value)],
        spread=spread_of(row.value),
        peer_samples=[*samples_of(row.peer_value)],
        peer_spread=spread_of(row.peer_value),
    )
    report["rows"].append(record)
    if folder is not None:
        with files.writing_text(folder / "bench.json") as file:
            json.dump(report, file, indent=1)


def draw(report: Report, folder: Path) -> bool:
    """Write the charts, or return False if Matplotlib is missing."""
    if util.find_spec("matplotlib") is None:
        return False
    from modulon.bench import charts

    title = "\n".join(f"{name}: {text}" for name, text in report["hardware"].items())
    charts.ratios(report["rows"], title, folder / "ratios.png")
    charts.sizes(report["rows"], title, folder / "sizes.png")
    return True
