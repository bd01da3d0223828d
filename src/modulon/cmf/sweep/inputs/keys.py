"""Checks on the tables of a search file."""

from __future__ import annotations

import difflib
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from modulon.arguments import is_integer
from modulon.cmf.formulas.expressions import abbreviated, quote
from modulon.errors import InputError


def check_keys(given: Iterable[Any], allowed: Sequence[str], place: str, noun: str = "key") -> None:
    for key in map(str, given):
        if key not in allowed:
            close = difflib.get_close_matches(key.lower(), allowed, n=1, cutoff=0.7)
            advice = f"did you mean {close[0]}?" if close else f"use {', '.join(allowed)}"
            raise InputError(f"unknown {noun} {quote(key)} in {place}: {advice}")


def integer(value: Any, name: str, least: int) -> int:
    if not is_integer(value) or value < least:
        raise InputError(f"{name} must be an integer from {least} up, not {abbreviated(value)}")
    return operator.index(value)
