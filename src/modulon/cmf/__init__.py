"""Continued fractions and conservative matrix fields: exact walks, delta, and searches."""

from modulon.cmf.field import CMF, known, pfq
from modulon.cmf.pcf import PCF, convergents, deltas
from modulon.cmf.relations import identify
from modulon.cmf.results import Convergent, Delta, WalkError
from modulon.cmf.sweep.run import search

__all__ = [
    "CMF",
    "PCF",
    "Convergent",
    "Delta",
    "WalkError",
    "convergents",
    "deltas",
    "identify",
    "known",
    "pfq",
    "search",
]
