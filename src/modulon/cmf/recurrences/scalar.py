"""The linear recurrence that a column of a walk's product obeys.

With P the product to depth n and e the column, w(n + j) = P v_j(n), where v_0 = e and
v_(j+1)(n) = T(n) v_j(n + 1). The first v_j that depends on those before it gives the recurrence.
"""

from math import inf

from flint import fmpz_poly

from modulon.cmf.walks import matrices
from modulon.cmf.walks.limits.roots import shifted
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.steps import Step
from modulon.cmf.walks.walk import Walk, pole

# The cube of the rows times the bits of the largest polynomial. The time is about in proportion:
# 12F11 along its shortest diagonal comes to 2^32, and takes 10 s.
MAX_WORK = 1 << 35

_ZERO, _ONE = fmpz_poly(), fmpz_poly([1])


def recurrence_of(walk: Walk) -> list[fmpz_poly]:
    """Return c_j with sum c_j(n) w(n + j) = 0, where w(n) is the walk's column at depth n.

    The order is the least possible, the c_j have no common factor, and the last one has a positive
    leading coefficient. The scalar of the step counts: w is read from the exact product.
    """
    step = walk.step
    if not walk.reads_one_column:
        raise WalkError("error", "a recurrence needs p and q to be read from one column")
    if step.first_pole != inf:
        raise pole(int(step.first_pole) + walk.is_fraction)
    column = [_ONE * x for x in walk.columns.entries()[::2]]
    terms = _relation(step, column)
    sign = 1 if terms[-1].leading_coefficient() > 0 else -1
    return [sign * term for term in terms]


def inverse_transpose(step: Step) -> Step:
    """Do what `Step.inverse_transpose` does, and keep the scalar, which a recurrence shows."""
    inverse = step.inverse_transpose()
    if inverse.first_pole != inf:
        return inverse
    [[diagonal]] = matrices.multiply(
        [[row[0] for row in inverse.matrix]], [row[:1] for row in step.matrix]
    )
    return Step(inverse.matrix, *_primitive([step.denominator, step.numerator * diagonal]))


def _relation(step: Step, column: list[fmpz_poly]) -> list[fmpz_poly]:
    """Eliminate each v_j in turn, until one becomes zero."""
    size = step.size
    # A row is a vector, and then the coefficients that make it from v_0, v_1, ...
    echelon: list[tuple[int, list[fmpz_poly]]] = []
    scale = _ONE  # the column is scale * v_j
    for order in range(size + 1):
        row = [*column, *[_ZERO] * order, scale, *[_ZERO] * (size - order)]
        for pivot, earlier in echelon:
            if row[pivot]:
                _check_size(row, size)
                x, y = _primitive([earlier[pivot], row[pivot]])
                row = _primitive([x * u - y * v for u, v in zip(row, earlier, strict=True)])
        if not any(row[:size]):
            break
        pivot = min((k for k in range(size) if row[k]), key=lambda k: row[k].degree())
        echelon.append((pivot, row))
        later = matrices.multiply(step.matrix, [[shifted(x, 1)] for x in column])
        column = [x * step.numerator for [x] in later]
        *column, scale = _primitive([*column, shifted(scale, 1) * step.denominator])
    return row[size : size + order + 1]


def _primitive(row: list[fmpz_poly]) -> list[fmpz_poly]:
    """Divide out the common factor."""
    return matrices.divide([row], matrices.content([row], _ZERO))[0]


def _check_size(row: list[fmpz_poly], size: int) -> None:
    if max(x.length() * x.height_bits() for x in row) > (limit := MAX_WORK // size**3):
        message = f"the recurrence needs a polynomial of over {limit:,} bits"
        raise WalkError("error", f"{message}, which is the limit for {size} x {size} matrices")
