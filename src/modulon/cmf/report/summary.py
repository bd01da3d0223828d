"""Gathers what a report needs from a result file, in one pass and in bounded memory."""

import heapq
import json
import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar, get_args

from modulon.cmf.expressions.grammar import abbreviated, quote
from modulon.cmf.sweep.inputs.keys import Keys
from modulon.cmf.sweep.inputs.records import Layout, is_own_header, read_records
from modulon.cmf.sweep.outputs.rows import FORMAT, VERSIONS, Ranking, ResultRow
from modulon.cmf.walks.results import Status
from modulon.errors import InputError
from modulon.io.files import FilePath
from modulon.io.text import Json

Value = TypeVar("Value")

_MAX_TRAJECTORIES = 4000
_MAX_PROBLEMS = 20
_TEXTS = (
    "name", "a", "b", "limit", "value", "identified", "kind", "message", "convergence", "catalogue",
)  # fmt: skip
_NUMBERS = ("delta", "convergence_rate", "limiting_delta", "limiting_delta_error")
_INTEGERS = ("depth", "q_bits", "line", "column", "class_size")


@dataclass
class Summary:
    """Holds the header of a result file, its counts, its best rows and its problems."""

    ranking: Ranking
    header: Keys = field(default_factory=dict)
    statuses: Counter[str] = field(default_factory=Counter)
    by_trajectory: dict[tuple[int, ...], float | None] = field(default_factory=dict)
    """The best delta along each trajectory. If there are thousands, only the best are kept."""
    axes: tuple[str, ...] = ()
    problems: list[str] = field(default_factory=list)
    """The first few of the `n_problems`."""
    n_problems: int = 0
    unread_lines: list[int] = field(default_factory=list)

    def add(self, row: ResultRow) -> None:
        self.statuses[row["status"]] += 1
        self.ranking.add([row])
        if row["status"] == "error":
            place = f"Input line {row['line']}: " if row["line"] else ""
            self.note(place + (row["message"] or "an error"))
        if row["trajectory"]:
            self.axes = self.axes or tuple(row["trajectory"])
            delta = row["delta"] if row["status"] == "ok" and row["kind"] != "rational" else None
            key = tuple(row["trajectory"].get(axis, 0) for axis in self.axes)
            deltas = [x for x in (self.by_trajectory.get(key), delta) if x is not None]
            self.by_trajectory[key] = max(deltas, default=None)
            if len(self.by_trajectory) > 2 * _MAX_TRAJECTORIES:
                self.by_trajectory = dict(self.best_trajectories(_MAX_TRAJECTORIES))

    def note(self, problem: str) -> None:
        self.n_problems += 1
        if len(self.problems) < _MAX_PROBLEMS:
            self.problems.append(problem)

    def best_trajectories(self, count: int) -> list[tuple[tuple[int, ...], float]]:
        scored = [(key, delta) for key, delta in self.by_trajectory.items() if delta is not None]
        return heapq.nlargest(count, scored, key=lambda item: item[1])


def read_summary(path: FilePath, top: int) -> Summary:
    """Read a result file. A line that cannot be read, such as a torn last one, is only noted."""
    summary = Summary(Ranking(top))
    layout = Layout("the output of modulon delta or search", _is_header)
    for record in read_records(path, layout):
        if is_own_header(record.data):
            name, version = record.data["format"], record.data.get("version")
            if name != FORMAT or str(version).removesuffix(".0") not in map(str, VERSIONS):
                known = f"{VERSIONS[0]} to {VERSIONS[-1]}"
                raise InputError(
                    f"{path} is {name} version {version}, not {FORMAT} version {known}"
                )
            if summary.header and summary.header.get("field") != record.data.get("field"):
                raise InputError(f"{path}, line {record.line}: a search of another field begins")
            summary.header = record.data
            continue
        try:
            summary.add(_row(record.data, record.line))
        except InputError as error:
            summary.unread_lines.append(record.line)
            summary.note(f"Line {record.line} of the results was passed over: {error}")
    if not (summary.statuses or summary.header):
        reason = "".join(f". {problem}" for problem in summary.problems[:1])
        raise InputError(f"{path} holds no rows of modulon delta or search{reason}")
    return summary


def _is_header(names: list[str]) -> bool:
    return "format" in names or {"status", "delta"} <= {*names}


def _row(data: Json, line: int) -> ResultRow:
    """Return a row with every column that the page uses, each of its proper type or None."""
    if isinstance(data, InputError):
        raise data
    status = str(data.get("status")).lower() if isinstance(data, dict) else None
    if status not in get_args(Status):
        raise InputError("it has no status that modulon writes")

    def column(key: str, kind: Callable[[object], Value]) -> Value | None:
        return None if data.get(key) in (None, "") else kind(data[key])

    row: ResultRow = {key: column(key, str) for key in _TEXTS}
    row |= {key: column(key, _finite) for key in _NUMBERS}
    row |= {key: column(key, _integer) for key in _INTEGERS}
    row |= {"index": line, "status": status}
    row["start"] = column("start", lambda given: _position(given, str))
    row["trajectory"] = column("trajectory", lambda given: _position(given, _integer))
    row["initial_values"] = column("initial_values", _matrix)
    row |= {key: column(key, _truth) for key in ("inverse_transpose", "factorial_reduction")}
    if row["status"] == "ok" and row["delta"] is None:
        raise InputError("its status is ok, but it has no delta")
    return row


def _finite(given: object) -> float:
    try:
        value = float(str(given).replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise InputError(f"{abbreviated(given)} is not a number") from None
    if not math.isfinite(value) or abs(value) > 1e100:
        raise InputError(f"{quote(str(given))} is out of range")
    return value


def _integer(given: object) -> int:
    return round(_finite(given))


def _truth(given: object) -> bool:
    if (text := str(given).lower()) not in ("true", "false"):
        raise InputError(f"{abbreviated(given)} is not true or false")
    return text == "true"


def _position(given: object, kind: Callable[[object], Value]) -> dict[str, Value]:
    if not isinstance(given, dict | str):
        raise InputError(f"{abbreviated(given)} is not a position")
    pairs = given.items() if isinstance(given, dict) else re.findall(r"(\w+)=(\S+)", given)
    return {axis: kind(value) for axis, value in pairs}


def _matrix(given: Json) -> list[list[int]]:
    try:
        rows = json.loads(given) if isinstance(given, str) else given
        return [[*map(int, row)] for row in rows]
    except (ArithmeticError, RecursionError, TypeError, ValueError):
        raise InputError(f"{abbreviated(given)} is not a matrix of integers") from None
