"""Checks on the tables of a search file."""

from __future__ import annotations

import difflib
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from modulon.cmf.expressions import quote


def check_keys(given: Iterable[Any], allowed: Sequence[str], place: str, noun: str = "key") -> None:
    for key in map(str, given):
        if key not in allowed:
            close = difflib.get_close_matches(key.lower(), allowed, n=1, cutoff=0.7)
            advice = f"did you mean {close[0]}?" if close else f"use {', '.join(allowed)}"
            raise ValueError(f"unknown {noun} {quote(key)} in {place}: {advice}")


def integer(value: Any, name: str, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise ValueError(f"{name} must be an integer from {least} up, not {quote(str(value))}")
    return operator.index(value)
