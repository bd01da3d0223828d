"""Checks the keys of a search, and makes a plan: numbered walks, and what to do with each."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import Self, TypeAlias

from modulon.arguments import whole_number
from modulon.cmf import field_steps
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.expressions.grammar import as_text
from modulon.cmf.fields.field import CMF, description, require_values, rule_of
from modulon.cmf.fields.reading import Reading, ReadingOptions, readings_to_try
from modulon.cmf.fields.targets import TargetFinder
from modulon.cmf.naming import relations
from modulon.cmf.sweep import discovery
from modulon.cmf.sweep.discovery import Discovery
from modulon.cmf.sweep.disk_list import DiskList
from modulon.cmf.sweep.filter_rule import Filter
from modulon.cmf.sweep.inputs.field_files import field_of
from modulon.cmf.sweep.inputs.formula_files import read_formulas
from modulon.cmf.sweep.inputs.keys import Keys, check_keys
from modulon.cmf.sweep.inputs.positions import Positions, pairs_space, sampled
from modulon.cmf.sweep.inputs.records import pasted_lines
from modulon.cmf.sweep.inputs.sources import FamilySource, FieldSource, FormulaSource, Source
from modulon.cmf.sweep.inputs.spaces import Grid, Space
from modulon.cmf.sweep.outputs.rows import CLASS_COLUMNS, READING_COLUMNS, RESULT_COLUMNS, ResultRow
from modulon.cmf.walks.measure import Prepared
from modulon.cmf.walks.walk import checked_depth, reads_one_column
from modulon.errors import InputError, InputTypeError
from modulon.io import files
from modulon.io.text import Json
from modulon.parallel.cached import cached_property

DEFAULT_DEPTH = 1000
MAX_WALKS = 1 << 62

# Advice on a start takes up to 30 ms, as long as a walk of 6F5. A scan of starts has no use for it.
_MOST_ADVISED_STARTS = 100
_READING_KEYS = tuple(ReadingOptions.__annotations__)
_COMMON_KEYS = ("depth", "top", "limit", "constants", "filter", "sample", "seed", *discovery.KEYS)
_KEYS_BY_KIND = {
    "field": ("parameters", "start", "trajectory", "pairs", "target", *_READING_KEYS),
    "family": ("coefficients",),
    "formulas": ("blind",),
}
_KEYS = (*_KEYS_BY_KIND, *_COMMON_KEYS, *(key for keys in _KEYS_BY_KIND.values() for key in keys))


@dataclass(frozen=True)
class Plan:
    """Walk k is that of source.candidate(space[k]), in any process and on any device."""

    source: Source
    space: Space
    depth: int
    top: int | None
    """How many of the best walks are kept. Without it, every walk's row is passed on."""
    filter: Filter | None
    target: Limit | None
    constants: tuple[Limit, ...]
    subject: Mapping[str, object]
    """What is swept, as the header of a result file records it."""
    discovery: Discovery | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        """The keys of each row, in their order."""
        reading = READING_COLUMNS if self.target else ()
        results = (*RESULT_COLUMNS, *reading, *(CLASS_COLUMNS if self.is_distinct else ()))
        return tuple(dict.fromkeys(["index", *self.source.columns, *results]))

    @property
    def is_distinct(self) -> bool:
        """Whether a row is reported for each class of equivalent walks."""
        return bool(self.discovery and self.discovery.is_distinct)

    @property
    def names_at_once(self) -> bool:
        """Whether a row is named as it enters the ranking, and not only if it stays to the end.

        The walks of a field share a few limits, so names cost little while the walk is at hand.
        """
        return isinstance(self.source, FieldSource)

    @cached_property
    def finder(self) -> TargetFinder | None:
        """It finds each walk's reading, in a search with a target."""
        if not (self.target and isinstance(self.source, FieldSource)):
            return None
        rule = rule_of(self.source.field)
        readings = readings_to_try(self.source.reading, rule.size)
        makers = (field_steps.one_step, field_steps.one_matrix) if self.source.is_native else ()
        return TargetFinder(rule, self.target, self.depth, readings, *makers)

    def walk_of(self, row: ResultRow) -> Prepared:
        """Make a row's walk again, with the reading that was found for a target."""
        source = self.source
        if row["initial_values"] and isinstance(source, FieldSource):
            source = replace(source, reading=source.reading.as_in(row))
        return source.candidate(self.space[row["index"]]).walk

    @classmethod
    def of(cls, given: Keys, folder: Path = Path()) -> Self:
        """Check the keys of a search. Files that they name are looked for in `folder`."""
        check_keys(given, _KEYS, "the search")
        keys = {key: value for key, value in given.items() if value is not None}
        kind = _kind(keys)
        depth = checked_depth(keys.get("depth", DEFAULT_DEPTH), least=1)
        top = whole_number(keys["top"], "top", 1, MAX_WALKS) if "top" in keys else None
        rule = Filter.of(keys.get("filter"), depth)
        limit, target = (Limit.of(keys[k]) if k in keys else None for k in ("limit", "target"))
        if limit and target:
            raise InputError("give a limit or a target, not both")
        constants = keys.get("constants", relations.CONSTANTS)
        if not isinstance(constants, list | tuple):
            raise InputError('constants must be a list, such as ["pi", "zeta(3)"]')
        named = tuple(map(Limit.of, constants))

        build = {"field": _field, "family": _family, "formulas": _formulas}[kind]
        source, space, subject = build(keys, limit, folder)
        space = sampled(space, keys)
        if space.count > MAX_WALKS:
            raise InputError("the search has more than 2^62 walks; draw some with the key sample")
        if wanted := Discovery.of(keys, top, folder):
            top = wanted.n_ranked
            if wanted.needs_reduction and isinstance(source, FieldSource):
                _require_fractions(source)
        return cls(source, space, depth, top, rule, target, named, subject, wanted)

    @classmethod
    def of_file(cls, path: Path, keys: Keys) -> Self:
        """Check the keys that were read from a search file. An error names the file."""
        try:
            return cls.of(keys, path.parent)
        except (InputError, InputTypeError) as error:
            raise InputError(f"{path}: {error}") from None


def read_search(path: files.FilePath) -> dict[str, Json]:
    """Read the keys of a search file. Decimals keep all their digits."""
    with files.reading(path) as file:
        text = "".join(pasted_lines(file.read(), path))
    try:
        return tomllib.loads(text, parse_float=Decimal)
    except (ValueError, InvalidOperation) as error:  # also for an integer of too many digits
        raise InputError(f"{path} is not a TOML file: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply") from None


def _require_fractions(source: FieldSource) -> None:
    if source.field.size != 2 or not reads_one_column(source.reading.columns):
        raise InputError(
            "the test for factorial reduction needs a 2 x 2 field, read from one column"
        )


def _kind(keys: Keys) -> str:
    kinds = [kind for kind in _KEYS_BY_KIND if kind in keys]
    if len(kinds) != 1:
        raise InputError("a search needs exactly one of the keys field, family and formulas")
    for kind, its_keys in _KEYS_BY_KIND.items():
        for key in its_keys:
            if key in keys and kind != kinds[0]:
                raise InputError(f"the key {key} goes with {kind}, not with {kinds[0]}")
    return kinds[0]


_Parts: TypeAlias = tuple[Source, Space, Mapping[str, object]]  # the last is the subject


def _field(keys: Keys, limit: Limit | None, folder: Path) -> _Parts:
    field, name = field_of(keys["field"], folder)
    if not isinstance(keys.get("parameters", {}), Mapping):
        raise InputError("parameters must be a table, such as { z = -1 }")
    field = CMF(field, keys.get("parameters"))
    require_values(field)
    options: Json = {key: keys[key] for key in _READING_KEYS if key in keys}
    reading = Reading.of(field.size, options)
    if "target" in keys and "initial_values" in keys:
        raise InputError("give initial_values, or a target for which to find them, not both")

    starts, trajectories = (Positions(key, field.axes, folder) for key in ("start", "trajectory"))
    given = [key for key in ("start", "trajectory", "pairs") if key in keys]
    if given == ["pairs"]:
        space = pairs_space(keys["pairs"], starts, trajectories)
        if not space.count:
            raise InputError("pairs is empty")
        n_starts = space.count
    elif given == ["start", "trajectory"]:
        factors = [starts.space(keys["start"]), trajectories.space(keys["trajectory"])]
        space, n_starts = Grid(factors), factors[0].count
    else:
        raise InputError("a search of a field needs both start and trajectory, or else pairs")
    subject = {"name": name, "field": description(field), "reading": reading.describe()}
    return FieldSource(field, reading, limit, n_starts <= _MOST_ADVISED_STARTS), space, subject


def _family(keys: Keys, limit: Limit | None, folder: Path) -> _Parts:
    source = FamilySource(keys["family"], limit)
    space = Positions("coefficients", source.names, folder).space(keys.get("coefficients", {}))
    a, b = (as_text(keys["family"][term]) for term in "ab")
    return source, space, {"name": f"a = {a}, b = {b}"}


def _formulas(keys: Keys, limit: Limit | None, folder: Path) -> _Parts:
    name, blind = keys["formulas"], keys.get("blind", False)
    if not isinstance(name, str | Path):
        raise InputError("formulas must be the name of a file")
    if not isinstance(blind, bool) or (blind and limit):
        raise InputError("blind must be true or false, and a blind search takes no limit")
    space = DiskList(read_formulas(folder / name))
    if not space.count:
        raise InputError(f"{name} holds no formulas")
    source = FormulaSource(limit, uses_own_limits=not blind, uses_own_depths="depth" not in keys)
    return source, space, {"name": Path(name).name}
