"""The tables of a search file, and the check of their keys."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from modulon.cmf.expressions.grammar import quote
from modulon.errors import InputError
from modulon.io.text import Json

Keys: TypeAlias = Mapping[str, Json]
"""A table from TOML or JSON, or the keywords that stand for it."""


def check_keys(
    given: Iterable[object], allowed: Sequence[str], place: str, noun: str = "key"
) -> None:
    """Refuse a key that is not allowed, and suggest the nearest one that is."""
    for key in map(str, given):
        if key not in allowed:
            close = difflib.get_close_matches(key.lower(), allowed, n=1, cutoff=0.7)
            advice = f"did you mean {close[0]}?" if close else f"use {', '.join(allowed)}"
            raise InputError(f"unknown {noun} {quote(key)} in {place}: {advice}")
