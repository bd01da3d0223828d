"""Equivalence of formulas, the classes that it makes, and the catalogue of known ones.

Everything here is exact, and no limit is ever computed.
"""

# infinity.py       the invariants at infinity
# orbits.py         the factors of det M(n) up to shifts of n, and the true singularities among them
# curvature.py      the p-curvature, which tells apart most formulas that agree in all the above
# systems.py        a formula's matrix, with its folds and its invariants
# folds.py          the folds that can relate two formulas
# polynomials.py    the polynomial solutions of a recurrence, found modulo primes
# minimal.py        the solutions U that take one limit to the other
# certificates.py   the recurrence whose solution is U
# decision.py       `equivalence`
# index.py          finds the few formulas of a collection to which another may be equivalent
# classes.py        `classes_of`
# lines.py          `line_classes`, the classes of a field's walks
# catalogue.py      `Catalogue`, whose entries are in catalogue.toml
