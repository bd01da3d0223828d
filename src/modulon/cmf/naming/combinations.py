"""Names a number L with several constants: L, 1/L or both parts of a quotient combine them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flint import arb

from modulon.cmf.expressions.constants import Limit
from modulon.cmf.naming import forms, lattices
from modulon.cmf.naming.backends import cpu
from modulon.cmf.naming.fixed_point import MAX_SIZE_BITS, Fixed, Products, fixed_constants
from modulon.cmf.naming.forms import Name
from modulon.cmf.naming.relations import Reach
from modulon.cmf.precision import magnitude_bits, working_precision

_UNSEEN_BITS = 48
# With 18 constants, a short relation has a length of up to 2^15, or 2^7 for a quotient.
_SHORT_SEEN_BITS = 342
_SHORT_WORKING_BITS = 512
_MAX_SHORT_HEIGHT_BITS = 20  # longer rows would outgrow the doubles of the screen
_GAP_BITS = 2  # LLL finds a relation if the other rows are this many bits longer


class _Form(NamedTuple):
    """How many of 1 and the constants the numerator and the denominator may use."""

    n_above: int
    n_below: int

    @staticmethod
    def all(n_constants: int) -> "tuple[_Form, ...]":
        size = n_constants + 1
        return _Form(size, 1), _Form(1, size), _Form(size, size)


def names(value: arb, constants: Sequence[Limit], reach: Reach) -> Iterator[Name]:
    """Give the name that each of the three forms has, from the cheapest form to the dearest."""
    basis = _basis(constants, reach.working_bits)
    for form in _Form.all(len(constants)):
        with working_precision(reach.working_bits):
            rows = relations_among(_numbers(value, basis, form), reach)
            name = _name(rows, form, constants, basis)
        if name:
            yield name


def short_names(value: arb, constants: Sequence[Limit]) -> Iterator[Name]:
    """Do what `names` does for short relations alone, which a native screen mostly rules out."""
    x, factors = Fixed.of(value), fixed_constants(tuple(constants))
    if not (x and factors) or magnitude_bits(value) < -MAX_SIZE_BITS:
        return
    known_bits, _, plain, times_x = Products.of(x, factors, cpu.SHORT_NUMBER_BITS)
    for form in _Form.all(len(constants)):
        seen_bits = min(known_bits - _unseen_bits(known_bits), _SHORT_SEEN_BITS)
        height_bits = min(seen_bits // sum(form) - _GAP_BITS, _MAX_SHORT_HEIGHT_BITS)
        numbers = plain[: form.n_above] + times_x[: form.n_below]
        if height_bits < 1 or cpu.rule_out_short(numbers, height_bits):
            continue
        basis = _basis(constants, _SHORT_WORKING_BITS)
        with working_precision(_SHORT_WORKING_BITS):
            rows = lattices.relations(_numbers(value, basis, form), seen_bits)
            # A longer one would be found or not as the screen's rounding fell.
            rows = [row for row in rows if sum(k * k for k in row) <= 4**height_bits]
            name = _name(rows, form, constants, basis)
        if name:
            yield name


def relations_among(numbers: list[arb], reach: Reach) -> list[list[int]]:
    """Find the integer relations among balls that hold on many more bits than LLL saw."""
    known_bits = min(lattices.known_bits(numbers, reach.working_bits), reach.working_bits)
    seen_bits = min(known_bits - _unseen_bits(known_bits), reach.height_bits * len(numbers))
    if seen_bits < len(numbers) or max(map(magnitude_bits, numbers)) > reach.working_bits // 4:
        return []
    return lattices.relations(numbers, seen_bits)


def _unseen_bits(known_bits: int) -> int:
    return max(_UNSEEN_BITS, known_bits // 5)


def _basis(constants: Sequence[Limit], bits: int) -> list[arb]:
    return [arb(1), *(constant.ball(bits) for constant in constants)]


def _numbers(value: arb, basis: list[arb], form: _Form) -> list[arb]:
    return basis[: form.n_above] + [-value * c for c in basis[: form.n_below]]


def _name(
    rows: list[list[int]], form: _Form, constants: Sequence[Limit], basis: list[arb]
) -> Name | None:
    """Choose among relations, as between 1/pi and pi/pi^2, the one with the earliest constants."""
    pairs = [[0] * (2 * len(basis)) for _ in rows]
    for pair, row in zip(pairs, rows, strict=True):
        pair[: 2 * form.n_above : 2] = row[: form.n_above]
        pair[1 : 2 * form.n_below : 2] = row[form.n_above :]
    for pair in reversed(lattices.echelon(pairs)):
        if not lattices.dot(pair[1::2], basis).contains(0):
            return forms.quotient(constants, pair[::2], pair[1::2])
    return None
