"""Continued fractions and conservative matrix fields: exact walks, delta, and searches."""

from modulon.cmf.fields.field import CMF, known, pfq
from modulon.cmf.formulas.pcf import PCF, convergents, deltas
from modulon.cmf.naming.relations import identify
from modulon.cmf.sweep.run import search
from modulon.cmf.walks.results import Convergent, Delta, WalkError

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
