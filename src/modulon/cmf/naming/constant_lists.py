"""The constants that a name may use: the default ones, or a user's, made independent."""

import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

from flint import arb

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.naming import combinations, lattices, relations
from modulon.cmf.precision import working_precision
from modulon.errors import InputTypeError

Constants: TypeAlias = tuple[Limit, ...]

# Where a number has several names, it gets the one whose constants come first.
COMBINED = (
    "pi", "E", "zeta(3)", "log(2)", "pi**2", "Catalan", "log(3)", "pi*sqrt(3)", "zeta(5)",
    "pi**3", "pi**4", "pi**6", "zeta(7)", "pi*acosh(2)",
    "pi*log(2)", "log(2)**2", "pi**2*log(2)", "log(2)**3",
)  # fmt: skip
SINGLE = ("exp(2)", "tan(1)", "2**(1/3)", "pi**5")
# Constants that turn up together. A shorter list needs fewer digits for the same coefficients.
_RELATED = (
    ("zeta(3)", "pi**2", "zeta(5)", "pi**4", "pi**6", "zeta(7)"),
    ("zeta(3)", "log(2)", "pi**2", "log(2)**2", "pi**2*log(2)", "log(2)**3"),
    ("pi", "log(2)", "pi**2", "Catalan", "pi*acosh(2)", "pi*log(2)"),
    ("pi", "log(2)", "log(3)", "pi*sqrt(3)"),
)
# A quotient of so many is a lattice of 66 rows, on which FLINT takes seconds without a pause.
MAX_COMBINED = 32
_LEAST_COMBINED_DIGITS = 20  # a shorter decimal cannot confirm a name with several constants
_DEPENDENCE = relations.Reach(height_bits=64, working_bits=2048)


class ConstantList(NamedTuple):
    single: Constants
    """Each is tried alone."""
    combined: tuple[Constants, ...]
    """Each of these lists is independent of 1 over the rationals, as far as LLL can tell."""
    related: tuple[Constants, ...] = ()
    """Parts of those lists, which only a thorough attempt tries."""


def chosen_constants(given: object) -> Constants | None:
    """Read the `constants` that a user gave. None stands for the default ones."""
    if given is None:
        return None
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise InputTypeError("constants must be a list, such as ['pi', 'zeta(3)']")
    constants = [*map(Limit.of, given)]
    if isinstance(given, set | frozenset):  # its order differs from run to run
        constants.sort(key=lambda constant: constant.text)
    return tuple(constants)


@functools.lru_cache(maxsize=16)
def prepared(constants: Constants | None) -> ConstantList:
    """Arrange constants for naming. Of several that depend on each other, the first are kept."""
    if constants is None:
        combined, single, *related = (
            tuple(map(Limit.of, texts)) for texts in (COMBINED, SINGLE, *_RELATED)
        )
        return ConstantList(combined + single, (combined,), tuple(related))
    single = tuple(c for c in dict.fromkeys(constants) if not _is_rational(c))
    # A lattice has only the digits of its shortest decimal, so the exact constants get their own.
    exact = _independent([c for c in single if c.n_decimal_digits is None])
    decimals = [c for c in single if (c.n_decimal_digits or 0) >= _LEAST_COMBINED_DIGITS]
    lists = dict.fromkeys([exact, _independent([*exact, *decimals]) if decimals else exact])
    return ConstantList(single, tuple(x for x in lists if len(x) > 1))


def _is_rational(constant: Limit) -> bool:
    name = relations.algebraic(constant.ball(_DEPENDENCE.working_bits), _DEPENDENCE)
    return name is not None and name.kind == "rational"


def _independent(constants: list[Limit]) -> Constants:
    """Leave out each constant that is a combination of 1 and those before it."""
    constants = constants[:MAX_COMBINED]
    with working_precision(_DEPENDENCE.working_bits):
        basis = [arb(1), *(c.ball(_DEPENDENCE.working_bits) for c in constants)]
        rows = combinations.relations_among(basis, _DEPENDENCE)
    dependent = {max(k for k, x in enumerate(row) if x) for row in lattices.echelon(rows)}
    return tuple(c for k, c in enumerate(constants, 1) if k not in dependent)
