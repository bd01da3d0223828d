"""Reads the starts, trajectories and coefficients of a search, in each form that they may take."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from flint import fmpq

from modulon.arguments import whole_number
from modulon.cmf.expressions import rational
from modulon.cmf.expressions.grammar import quote
from modulon.cmf.fields.positions import coordinates, whole
from modulon.cmf.sweep.disk_list import DiskList
from modulon.cmf.sweep.inputs.keys import Keys, check_keys
from modulon.cmf.sweep.inputs.records import Layout, Record, column_name, read_each
from modulon.cmf.sweep.inputs.spaces import Grid, Member, Progression, Sample, Space
from modulon.errors import InputError, InputTypeError
from modulon.io.text import Json

_OPTIONS = ("each", "file", "offset", "sample", "seed")


class BadRow(NamedTuple):
    """Stands in a space for a line of a file that could not be read."""

    line: int
    message: str


@dataclass(frozen=True)
class Positions:
    """Reads the value of one key of a search. Members are lists of fmpq, in the axes' order."""

    key: str
    axes: tuple[str, ...]
    folder: Path

    def space(self, given: object) -> Space:
        if isinstance(given, str | Path):
            space: Space = self._file(given, None)
        elif isinstance(given, Mapping):
            space = self._table({str(key): value for key, value in given.items()})
        elif isinstance(given, Iterable):
            space = self._list(iter(given))
        else:
            raise InputError(f"{self.key} must be a table of axes, a list or the name of a file")
        if not space.count:
            raise InputError(f"{self.key} is empty")
        return space

    def point(self, given: Json) -> list[fmpq]:
        if isinstance(given, str) and "=" in given:  # as a cell of a result table has it
            given = dict(re.findall(r"(\w+)=(\S+)", given))
        return [self._checked(x) for x in coordinates(self.axes, given, self.key)]

    def _checked(self, value: fmpq) -> fmpq:
        if self.key == "trajectory":
            whole(value)
        return value

    def _table(self, given: dict[str, Json]) -> Space:
        options = {k: given.pop(k) for k in _OPTIONS if k in given and k not in self.axes}
        noun = "coefficient" if self.key == "coefficients" else "axis"
        check_keys(given, (*self.axes, *_OPTIONS), self.key, noun)
        if "file" in options:
            if given or "each" in options:
                raise InputError(f"{self.key} takes a file or values for its axes, not both")
            offset = self.point(options["offset"]) if "offset" in options else None
            return sampled(self._file(options["file"], offset), options)
        if "offset" in options:
            raise InputError(f"offset in {self.key} goes with a file")
        for axis in self.axes:
            if axis not in given and "each" not in options:
                raise InputError(f"{self.key} has no values for the {noun} {axis}")
        columns = [self._values(axis, given.get(axis, options.get("each"))) for axis in self.axes]
        return sampled(Grid(columns), options)

    def _values(self, axis: str, given: Json) -> Space:
        try:
            if isinstance(given, Mapping):
                values: Space = _progression(given)
            elif isinstance(given, range):
                count = max(0, -((given.start - given.stop) // given.step))
                values = Progression(fmpq(given.start), fmpq(given.step), count)
            else:
                listed = given if _is_collection(given) else [given]
                values = DiskList(self._checked(rational.number(x)) for x in listed)
            for index in range(min(2, values.count)):
                self._checked(values[index])
            if not values.count:
                raise InputError("there are no values")
        except (InputError, InputTypeError) as error:
            raise InputError(f"{self.key}.{axis}: {error}") from None
        return values

    def _list(self, given: Iterator[object]) -> Space:
        first = list(islice(given, 1))
        if first and not _is_collection(first[0]):  # the coordinates of a single point
            return DiskList([self.point([*first, *islice(given, len(self.axes))])])
        return DiskList(map(self.point, chain(first, given)))

    def _file(self, name: object, offset: list[fmpq] | None) -> Space:
        def read(record: Record) -> list[list[fmpq]]:
            given = self._coordinates(record.data)
            if ambiguity := record.ambiguity(given.values() if isinstance(given, dict) else given):
                raise InputError(ambiguity)
            point = self.point(given)
            return [point if offset is None else [*map(operator.add, point, offset)]]

        def is_header(names: list[str]) -> bool:
            keyed = {column_name(axis) for axis in self.axes} <= {*names}
            return keyed or self.key in names or "nums" in names

        description = f"a header with the columns {', '.join(self.axes)}"
        layout = Layout(description, is_header, lambda row: coordinates(self.axes, row, self.key))
        return _file_space(self.folder, name, layout, read)

    def _coordinates(self, data: Json) -> Json:
        if not isinstance(data, dict):
            return data
        if self.key in data:
            return data[self.key]
        if "nums" in data:
            tops = coordinates(self.axes, data["nums"], "list of nums")
            bottoms = coordinates(self.axes, data.get("dens", [1] * len(tops)), "list of dens")
            if not all(bottoms):
                raise InputError("a denominator is 0")
            return [top / bottom for top, bottom in zip(tops, bottoms, strict=True)]
        named = {column_name(key): value for key, value in data.items()} | data
        spellings = [(axis, axis if axis in named else column_name(axis)) for axis in self.axes]
        return {axis: named[spelling] for axis, spelling in spellings if spelling in named}


def pairs_space(given: object, starts: Positions, trajectories: Positions) -> Space:
    """Read a list or a file into a space whose members are [start, trajectory]."""

    def read(data: object) -> list[Member]:
        if isinstance(data, Mapping) and isinstance(data.get("sources"), list):  # as in euler2ai
            pairs = [(start, trajectory) for trajectory, start in map(_as_pair, data["sources"])]
        elif isinstance(data, Mapping):
            pairs = [_as_pair([data[key] for key in ("start", "trajectory") if key in data])]
        else:
            pairs = [_as_pair(data)]
        return [[starts.point(start), trajectories.point(along)] for start, along in pairs]

    if isinstance(given, str | Path):
        layout = Layout(
            "a header with the columns start and trajectory",
            lambda names: {"start", "trajectory"} <= {*names} or "sources" in names,
        )
        return _file_space(starts.folder, given, layout, lambda record: read(record.data))
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError("pairs must be a list of starts with trajectories, or the name of a file")
    return DiskList(chain.from_iterable(map(read, given)))


def sampled(space: Space, options: Keys) -> Space:
    """Apply the keys `sample` and `seed`, if they are among the options."""
    if options.get("sample") is None:
        if options.get("seed") is not None:
            raise InputError("seed goes with sample, the number of members to draw")
        return space
    seed = whole_number(options.get("seed", 0), "seed", 0)
    return Sample(space, whole_number(options["sample"], "sample", 1), seed)


def _file_space(
    folder: Path, name: object, layout: Layout, read: Callable[[Record], list[Member]]
) -> Space:
    if not isinstance(name, str | Path):
        raise InputError(f"file must be the name of a file, not {quote(str(name))}")

    def bad(line: int, problem: str) -> list[Member]:
        return [BadRow(line, f"{name}, line {line}: {problem}")]

    return DiskList(chain.from_iterable(read_each(folder / name, layout, read, bad)))


def _progression(given: Keys) -> Progression:
    check_keys(given, ("from", "to", "step"), "a range")
    if "from" not in given or "to" not in given:
        raise InputError("a range needs both from and to")
    first, last, step = map(rational.number, (given["from"], given["to"], given.get("step", 1)))
    if not step or (last - first) / step < 0:
        raise InputError(f"steps of {step} do not lead from {first} to {last}")
    return Progression(first, step, int(((last - first) / step).floor()) + 1)


def _as_pair(data: object) -> tuple[object, object]:
    if not isinstance(data, list | tuple) or len(data) != 2:
        raise InputError(f"expected a start and a trajectory, not {quote(str(data))}")
    return data[0], data[1]


def _is_collection(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)
