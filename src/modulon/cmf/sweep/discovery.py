"""The keys with which a search keeps only its hits, and groups them into classes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from modulon.cmf.equivalences.catalogue import Catalogue
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.expressions.grammar import abbreviated
from modulon.cmf.naming.names import chosen_constants
from modulon.cmf.sweep.inputs.catalogue_files import own_entries
from modulon.cmf.sweep.inputs.keys import Keys, check_keys
from modulon.errors import InputError

KEYS = ("select", "distinct", "catalogue")
ALL = 1 << 62
"""A ranking of this size keeps every row."""
WIDENING = 16
"""The best K classes are looked for among this many times K walks, and so on until K are found."""

_TESTS = ("factorial_reduction", "named")


@dataclass(frozen=True)
class Discovery:
    """What makes a walk a hit, and what is reported of the hits."""

    needs_reduction: bool
    needs_name: bool
    is_distinct: bool
    top: int | None
    """How many hits or classes are reported, if not all."""
    constants: tuple[Limit, ...] | None
    """What names are made of. It is None for the default constants."""
    catalogue: Catalogue

    @classmethod
    def of(cls, keys: Keys, top: int | None, folder: Path) -> Self | None:
        """Read the keys of a search. Return None if it neither selects nor groups."""
        select, is_distinct = keys.get("select", ()), keys.get("distinct", False)
        tests = select if isinstance(select, list | tuple) else [select]
        check_keys(tests, _TESTS, "select", "test")
        if not isinstance(is_distinct, bool):
            raise InputError(f"distinct must be true or false, not {abbreviated(is_distinct)}")
        own = keys.get("catalogue")
        if own is not None and "distinct" not in keys:  # a file's distinct may be switched off
            raise InputError("the key catalogue goes with distinct")
        if not (tests or is_distinct):
            return None
        needs_reduction, needs_name = (test in tests for test in _TESTS)
        constants = chosen_constants(keys.get("constants"))
        own = folder / own if isinstance(own, str | Path) else own
        catalogue = Catalogue(own_entries(own) if is_distinct else ())
        return cls(needs_reduction, needs_name, is_distinct, top, constants, catalogue)

    @property
    def selects(self) -> bool:
        return self.needs_reduction or self.needs_name

    @property
    def n_ranked(self) -> int:
        """How many of the best walks the search keeps, so that it can report `top` rows."""
        if self.top is None or (self.is_distinct and self.selects):
            return ALL
        return min(WIDENING * self.top, ALL) if self.is_distinct else self.top
