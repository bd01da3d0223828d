"""Continued fractions and conservative matrix fields: exact walks, delta, and searches.

A walk is a product of step matrices T(0) ... T(N - 1), from which a fraction p/q is read.
"""

# Each part below imports only those that stand above it:
#
#   precision.py    FLINT's working precision
#   reference.py    walks and delta in Python integers
#   expressions/    the grammar of expressions; rational functions and real constants
#   walks/          exact products, limits, statuses and delta
#   naming/         the integer relations that name a limit
#   formulas/       polynomial continued fractions: `PCF`
#   fields/         conservative matrix fields: `CMF`
#   tape/           a step recorded as a list of operations, for kernels to run
#   field_steps/    the steps of many walks through a field, built natively
#   classifier/     statuses and bounds on delta for many walks of a field, without exact p and q
#   floats/         walks in floating point, with which a search filters
#   sweep/          searches: `search`
#   report/         the HTML report of a search
#
# A folder that has kernels says where they are.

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
