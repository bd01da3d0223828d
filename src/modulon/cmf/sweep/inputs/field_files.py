"""Reads the field of a search, which is given by name, as a table or as a file."""

import random
import re
from collections.abc import Mapping
from pathlib import Path

from modulon.cmf.expressions.grammar import quote
from modulon.cmf.fields.explicit import MAX_SIZE
from modulon.cmf.fields.field import CMF, from_description, known, pfq
from modulon.cmf.sweep.inputs.keys import Keys, check_keys
from modulon.cmf.sweep.inputs.records import Layout, Record, read_records
from modulon.cmf.walks.matrices import identity
from modulon.errors import DeviceError, InputError, InputTypeError
from modulon.io.text import Json


def field_of(given: Json, folder: Path) -> tuple[CMF, str]:
    """Return the field, and a name for it."""
    if isinstance(given, Path) or (isinstance(given, str) and re.search(r"[./]", given)):
        return _read_field(folder / given, None)
    if isinstance(given, str):
        return known(given), given
    if isinstance(given, Mapping) and isinstance(given.get("file"), str | Path):
        check_keys(given, ("file", "name"), "field")
        return _read_field(folder / given["file"], given.get("name"))
    field = from_description(given) if isinstance(given, Mapping) else CMF(given)
    is_pfq = isinstance(given, Mapping) and isinstance(given.get("p"), int)
    return field, f"{given['p']}F{given['q']}" if is_pfq else f"{field.size} x {field.size}"


def _read_field(path: Path, wanted: object) -> tuple[CMF, str]:
    if path.suffix.lower() == ".toml":
        raise InputError(
            f"{path} is not a field in JSON: run a search file with modulon search, "
            "or give its keys as keywords"
        )
    layout = Layout("a field in JSON", _is_field)
    named = [(_name(record, path), record) for record in read_records(path, layout)]
    records = dict(named)
    if not records:
        raise InputError(f"{path} holds no field")
    offered = quote(", ".join(records))
    if wanted is None and len(records) != 1:
        raise InputError(
            f"{path} holds {len(records)} fields; choose one of {offered} with "
            'field = { file = "...", name = "..." }'
        )
    name = next(iter(records)) if wanted is None else str(wanted)
    if name not in records:
        raise InputError(f"{path} has no field named {quote(name)}; it has {offered}")
    for other_name, other in named:
        if other_name == name and other.data != records[name].data:
            raise InputError(
                f"{path}, lines {other.line} and {records[name].line}: "
                f"two fields are named {quote(name)}"
            )
    try:
        return _field(records[name].data), name
    except (InputError, InputTypeError) as error:
        raise InputError(f"{path}, line {records[name].line}: {error}") from None


def _is_field(keys: list[str]) -> bool:
    return "matrices" in keys or "axes" in keys or {"p", "q"} <= {*keys}


def _name(record: Record, path: Path) -> str:
    data = record.data if isinstance(record.data, dict) else {}
    name = record.key or data.get("cmf_id") or data.get("name")
    return str(name or (path.stem if record.line == 1 else f"line {record.line}"))


def _field(data: object) -> CMF:
    if isinstance(data, InputError):
        raise data
    if not isinstance(data, dict):
        raise InputError("a field is an object with the key matrices, or with p, q and z")
    axes = data.get("axes")
    matrices = data.get("matrices", axes)
    if not isinstance(matrices, dict):
        if not {"p", "q"} <= data.keys():
            raise InputError("a field needs the key matrices, or the keys p, q and z")
        return from_description({key: data[key] for key in ("p", "q", "z") if key in data})
    if isinstance(axes, list):  # it gives the order in which lists of coordinates are read
        if sorted(map(str, axes)) != sorted(matrices):
            raise InputError("its axes are not those for which it has matrices")
        matrices = {axis: matrices[axis] for axis in axes}
    cells = [_cell(key) for m in matrices.values() if isinstance(m, dict) for key in m]
    size = 1 + max(map(max, cells), default=0)
    field = CMF({axis: _dense(matrix, size) for axis, matrix in matrices.items()})
    return _same_pfq(field, data) or field


def _same_pfq(field: CMF, data: Keys) -> CMF | None:
    """Return the pFq field that the record says it is, if its matrices agree at a random point.

    Its steps back have a closed form, which is up to a hundred times faster than elimination.
    """
    if not {"p", "q", "z"} <= data.keys():
        return None
    start = [random.Random(axis).getrandbits(128) for axis in field.axes]
    try:
        named = pfq(data["p"], data["q"], data["z"])
        is_same = named.axes == field.axes and all(
            named.walk(start, unit, 1) == field.walk(start, unit, 1)
            for unit in identity(len(start), 1)
        )
    except DeviceError:
        raise
    except (InputError, InputTypeError):
        return None
    return named if is_same else None


def _cell(key: str) -> tuple[int, int]:
    match = re.fullmatch(r"\(?\s*([0-9]{1,4})\s*,\s*([0-9]{1,4})\s*\)?", key)
    if not match or max(int(match[1]), int(match[2])) >= MAX_SIZE:
        raise InputError(f'an entry needs a key "row,column" below {MAX_SIZE}, not {quote(key)}')
    return int(match[1]), int(match[2])


def _dense(matrix: object, size: int) -> object:
    """Make rows from entries keyed "row,column", where a missing entry is 0."""
    if not isinstance(matrix, dict):
        return matrix
    entries = {_cell(key): entry for key, entry in matrix.items()}
    return [[entries.get((i, j), 0) for j in range(size)] for i in range(size)]
