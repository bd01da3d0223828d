"""The catalogue of published formulas, to which users can add their own."""

from collections.abc import Iterable
from typing import NamedTuple

from modulon.cmf.formulas.pcf import PCF

NOT_LISTED = "not in the catalogue"


class Entry(NamedTuple):
    """One formula of a class."""

    name: str
    formula: PCF
    limit: str | None
    source: str


class Catalogue:
    """The published formulas, after a user's own."""

    def __init__(self, own: Iterable[Entry] = ()) -> None:
        self._own = tuple(own)

    def standing(self, formula: PCF) -> str:
        """Return "equivalent to" an entry's name and source, or `NOT_LISTED`."""
        raise NotImplementedError
