"""Continued fractions and conservative matrix fields: exact walks, delta, and searches.

A walk is a product of step matrices T(0) ... T(N - 1), from which a fraction p/q is read.
"""

# Each part below imports only those that stand above it:
#
#   precision.py    FLINT's working precision
#   reference.py    walks and delta in Python integers
#   expressions/    the grammar of expressions; rational functions and real constants
#   walks/          exact products, limits, statuses and delta
#   recurrences/    the scalar recurrence of a walk, and its continued fraction
#   growth/         classes of convergence, factorial reduction and the limiting delta
#   digits/         a limit to any number of digits
#   naming/         the integer relations that name a limit
#   formulas/       polynomial continued fractions: `PCF`
#   fields/         conservative matrix fields: `CMF`, whose methods also call the next two
#   shards/         the hyperplanes, shards and symmetries of a field
#   field_steps/    the steps of many walks through a field, built natively
#   equivalences/   certificates of equivalence, classes, and the catalogue
#   tape/           a step recorded as a list of operations, for kernels to run
#   classifier/     statuses and bounds on delta for many walks of a field, without exact p and q
#   floats/         walks in floating point, with which a search filters
#   sweep/          searches: `search`
#   directions/     the search for a field's best directions: `best_directions`
#   report/         the HTML report of a search
#
# A folder that has kernels says where they are.

from modulon.cmf.directions.best import best_directions
from modulon.cmf.equivalences.catalogue import Standing
from modulon.cmf.equivalences.decision import Equivalence, equivalence
from modulon.cmf.fields.continued_fractions import TrajectoryFormula
from modulon.cmf.fields.field import CMF, known, pfq
from modulon.cmf.formulas.pcf import PCF, convergents, deltas
from modulon.cmf.growth.asymptotics import Asymptotics
from modulon.cmf.naming.names import identify
from modulon.cmf.shards.shards import Shard
from modulon.cmf.sweep.inputs.catalogue_files import look_up
from modulon.cmf.sweep.run import search
from modulon.cmf.walks.results import Convergent, Delta, WalkError

__all__ = [
    "CMF",
    "PCF",
    "Asymptotics",
    "Convergent",
    "Delta",
    "Equivalence",
    "Shard",
    "Standing",
    "TrajectoryFormula",
    "WalkError",
    "best_directions",
    "convergents",
    "deltas",
    "equivalence",
    "identify",
    "known",
    "look_up",
    "pfq",
    "search",
]
