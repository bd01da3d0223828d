"""The types of the JSON format ``modulon-bench``."""

from typing import NotRequired, TypedDict


class RowRecord(TypedDict):
    """A row as the file holds it. Files that modulon 0.1 wrote have no samples or spreads."""

    work: str
    device: str
    value: float
    unit: str
    peer: str | None
    peer_value: float | None
    quoted: bool
    target: float | None
    ratio: float | None
    met: bool | None
    samples: NotRequired[list[float]]
    spread: NotRequired[float | None]
    peer_samples: NotRequired[list[float]]
    peer_spread: NotRequired[float | None]


class Report(TypedDict):
    """The whole file: the rows, and the machine on which they were measured."""

    format: str
    version: int
    hardware: dict[str, str]
    threads: int
    software: dict[str, str]
    rows: list[RowRecord]
