"""The catalogue of known formulas, to which users can add their own."""

import functools
import tomllib
from collections.abc import Iterable
from importlib import resources
from typing import NamedTuple

from modulon.cmf.equivalences.decision import Equivalence, proven
from modulon.cmf.equivalences.index import Index, certificate_of
from modulon.cmf.equivalences.systems import System
from modulon.cmf.formulas.pcf import PCF

NOT_LISTED = "not in the catalogue"


class Entry(NamedTuple):
    """One formula of a class, with its name, its limit if that is known, and its source."""

    name: str
    formula: PCF
    limit: str | None
    source: str

    def as_dict(self) -> dict[str, str | None]:
        """Return the entry as a row of a catalogue's file."""
        a, b = self.formula.a, self.formula.b
        return {"name": self.name, "a": a, "b": b, "limit": self.limit, "source": self.source}


class Standing(NamedTuple):
    """What a catalogue says of a formula. As a truth value it tells whether an entry was found.

    Attributes
    ----------
    entry : Entry or None
        The entry to which the formula is equivalent: its `name`, `formula`, `limit` and `source`.
    equivalence : Equivalence or None
        The proof, in which the formula is the first and the entry is the second.
    is_tail_only : bool
        Whether one of the two ends or has a pole, so that their values need not be related.
    """

    entry: Entry | None = None
    equivalence: Equivalence | None = None
    is_tail_only: bool = False

    def __bool__(self) -> bool:
        return self.entry is not None

    def __str__(self) -> str:
        if self.entry is None:
            return NOT_LISTED
        relation = "only its tail is equivalent" if self.is_tail_only else "equivalent"
        return f"{relation} to {self.entry.name} ({self.entry.source})"


class Catalogue:
    """The formulas that ship with modulon, after a user's own."""

    def __init__(self, own: Iterable[Entry] = ()) -> None:
        self.own = tuple(own)
        self._own_index = _indexed(self.own)

    def __reduce__(self) -> tuple[object, ...]:
        return Catalogue, (self.own,)

    @property
    def entries(self) -> tuple[Entry, ...]:
        return self.own + _built_in()

    def look_up(self, formula: PCF) -> Standing:
        """Find an entry that is proven equivalent to a formula."""
        system = System(formula)
        for index in (self._own_index, _built_in_index()):
            for entry, listed in index.candidates(system):
                if certificate := certificate_of(system, listed).certificate:
                    is_tail_only = bool(system.last_singular_step or listed.last_singular_step)
                    return Standing(entry, proven(certificate, system, listed), is_tail_only)
        return Standing()

    def standing(self, formula: PCF) -> str:
        """Return what `look_up` finds, in words."""
        return str(self.look_up(formula))


@functools.cache
def _built_in() -> tuple[Entry, ...]:
    text = resources.files(__package__).joinpath("catalogue.toml").read_text("utf-8")
    rows = tomllib.loads(text)["formula"]
    return tuple(Entry(row["name"], PCF(row), row["limit"], row["source"]) for row in rows)


@functools.cache
def _built_in_index() -> Index[tuple[Entry, System]]:
    return _indexed(_built_in())


def _indexed(entries: Iterable[Entry]) -> Index[tuple[Entry, System]]:
    index: Index[tuple[Entry, System]] = Index()
    for entry in entries:
        system = System(entry.formula)
        index.add(system, (entry, system))
    return index
