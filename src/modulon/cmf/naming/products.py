"""Names a number as a Mobius image of a product of powers of a few constants.

A user who expects E*Ei(-1) may as well give E and Ei(-1).
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

from flint import arb

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.naming import lattices, monomials, relations
from modulon.cmf.naming.forms import Name
from modulon.cmf.precision import working_precision

MAX_FACTORS = 4  # they have 7,320 products
_TWICE_EXPONENTS = (0, 2, -2, 4, -4, 1, -1, 3, -3, 6, -6)
_LEAST_KNOWN_BITS = 180  # so that LLL leaves 45 bits unseen, which covers thousands of attempts
_WORKING_BITS = 512


def names(value: arb, constants: Sequence[Limit]) -> Iterator[Name]:
    """Give the names of a number, from the simplest product on. A long list is not tried."""
    if not 0 < len(constants) <= MAX_FACTORS:
        return
    balls = [constant.ball(_WORKING_BITS) for constant in constants]
    if lattices.known_bits([value, *balls], _WORKING_BITS) < _LEAST_KNOWN_BITS:
        return
    with working_precision(_WORKING_BITS):
        powers = [{k: c ** (arb(k) / 2) for k in _TWICE_EXPONENTS} for c in balls]
    for twice in _twice_exponents(len(constants)):
        with working_precision(_WORKING_BITS):
            product = math.prod(
                (own[k] for own, k in zip(powers, twice, strict=True)), start=arb(1)
            )
        if relations.is_mobius_image(value, product):
            both = (monomials.product(constants, [Fraction(k, d) for k in twice]) for d in (2, -2))
            found = filter(None, (relations.mobius(value, [constant]) for constant in both))
            yield from sorted(found, key=lambda name: len(name.text))


def _twice_exponents(count: int) -> list[tuple[int, ...]]:
    """List one of each product and its reciprocal, which have the same Mobius images."""
    every = itertools.product(_TWICE_EXPONENTS, repeat=count)
    halved = (twice for twice in every if next(filter(None, twice), 0) > 0)
    return sorted(halved, key=lambda twice: sum(map(_TWICE_EXPONENTS.index, map(abs, twice))))
