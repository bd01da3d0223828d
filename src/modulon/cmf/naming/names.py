"""Names a number whose digits can be had on demand.

LLL proposes a name from some of the digits. The name is then evaluated, and must agree with many
more digits than it takes to write it down, among them many that LLL never saw.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from flint import arb

from modulon.cmf.digits.limit import LimitOf
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.expressions.grammar import Expression
from modulon.cmf.naming import combinations, constant_lists, products, relations
from modulon.cmf.naming.constant_lists import ConstantList
from modulon.cmf.naming.constant_lists import chosen_constants as chosen_constants
from modulon.cmf.naming.forms import Name as Name
from modulon.cmf.naming.relations import Reach
from modulon.cmf.precision import magnitude_bits, working_precision
from modulon.cmf.walks.results import WalkError

_QUICK_BITS = 448
_THOROUGH = Reach(height_bits=400, working_bits=2048)
_LARGE = Reach(height_bits=1600, working_bits=8192)
_CONFIRMING_BITS, _QUICK_CONFIRMING_BITS = 2048, 1024  # or twice the bits of the name, if more
# A formula with terms of k bits may miss a name by only 2^-k or so, as 1 + 1/(10^2000 + ...) does.
_BITS_PER_SIZE_BIT = 4
_MAX_SIZE_BITS = 1 << 16
_BITS_PER_DEGREE = 4  # a term of a formula is sized at n = 16
# A walk of scale x and degree d may miss a name by exp(-d x) or so, as PCF(2n + 1, x^2) misses x.
_BITS_PER_SCALE, _MAX_SCALE_BITS = 3, 1 << 20
# A name agrees with this many more bits than it takes to write it. A search may try 2^32 numbers.
_SURPLUS_BITS, _QUICK_SURPLUS_BITS = 32, 64
_ZERO_BITS = 128  # a ball around 0 shows no digit, and tiny limits are common
# A float that is padded with zeros is a fraction whose terms are above these.
_PADDED_NUMERATOR, _PADDED_DENOMINATOR = 10_000, 1000


def identify(value: Expression, constants: Sequence[Expression] | None = None) -> str | None:
    """Find an expression for a number, by integer relations and offline.

    It tries a rational number, a quadratic one, (a c + b) / (d c + e) for each constant c, and
    then a quotient of two integer combinations of all the constants.

    Parameters
    ----------
    value : str or number
        A decimal of 20 digits or more, such as the `value` of a `Delta`, or an expression. A
        decimal is trusted to one unit in its last place. Several constants need more digits.
    constants : list, optional
        Expressions or decimals, in the place of the default list of 22 constants, which has pi,
        E, log(2), Catalan, zeta(3) and some of their powers and products.

    Returns
    -------
    str or None
        Text that SymPy reads. It is None unless a name agrees with all the digits, of which at
        least 32 bits were not used to find it.

    Raises
    ------
    ValueError
        If the value or a constant cannot be read.

    Examples
    --------
    >>> identify("4.991444235484244812098757672929184406502338386")
    '6/zeta(3)'
    >>> identify("1.433127426722311758317183455775", ["besseli(0, 2)", "besseli(1, 2)"])
    'besseli(0, 2)/besseli(1, 2)'
    """
    name = name_of_value(value, constants)
    return name.text if name else None


def name_of_value(value: Expression, constants: Sequence[Expression] | None) -> Name | None:
    """Do what `identify` does, and keep the integers of the name."""
    chosen, number = chosen_constants(constants), Limit.of(value)
    size_bits = max(len(number.text), -magnitude_bits(number.resolution) // 2)
    name = name_of(number.ball, chosen, size_bits=size_bits)
    return None if name and number.n_decimal_digits and _is_due_to_rounding(name) else name


def name_of_limit(
    limit: LimitOf, constants: Sequence[Limit] | None, *, is_quick: bool = False
) -> Name | None:
    """Name the limit of a walk. The larger its terms, the more digits must confirm the name."""
    walk = limit.walk
    entries = chain(*walk.step.matrix)
    term_bits = max(x.height_bits() + _BITS_PER_DEGREE * x.degree() for x in entries)
    reading_bits = max(x.bit_length() for x in walk.rows.entries() + walk.columns.entries())
    size_bits = int(term_bits + reading_bits)
    if size_bits > _MAX_SIZE_BITS:
        return None
    name = name_of(
        limit.best_ball, constants, is_quick=is_quick, size_bits=size_bits, is_easy=limit.is_easy
    )
    return name if name and _holds_at_scale(name, limit) else None


def name_of(
    enclose: Callable[[int], arb],
    constants: Sequence[Limit] | None,
    *,
    is_quick: bool = False,
    size_bits: int = 0,
    is_easy: Callable[[int], bool] = lambda _: True,
) -> Name | None:
    """Name a number. ``enclose(bits)`` holds it, and is wider than 2^-bits if no more is known.

    A quick attempt, as a search makes for each of its walks, asks for fewer digits. `size_bits` is
    the size of what defines the number, which bounds how closely it is likely to miss a name.
    Very large coefficients are tried last, if `is_easy` says that their bits cost little.
    """
    listed = constant_lists.prepared(None if constants is None else tuple(constants))
    enclose = functools.cache(enclose)
    more_bits = _BITS_PER_SIZE_BIT * min(size_bits, _MAX_SIZE_BITS)
    surplus_bits = _QUICK_SURPLUS_BITS if is_quick else _SURPLUS_BITS
    least_bits = _QUICK_CONFIRMING_BITS if is_quick else _CONFIRMING_BITS
    for propose, bits in _ATTEMPTS[:1] if is_quick else _ATTEMPTS:
        if bits == _LARGE.working_bits and not is_easy(bits):
            break
        value = enclose(bits)
        for name in propose(value, listed) if value.is_finite() else ():
            written_bits = _written_bits(name, listed)
            confirming_bits = max(least_bits, bits, 2 * int(written_bits)) + more_bits
            agreed_bits = _agreed_bits(name, enclose(confirming_bits), confirming_bits)
            if agreed_bits is None:  # a near miss, which each later lattice would find again
                break
            if agreed_bits >= written_bits + surplus_bits:
                return name
    return None


def _quick_names(value: arb, listed: ConstantList) -> Iterator[Name]:
    if name := relations.algebraic(value) or relations.mobius(value, listed.single):
        yield name
        return
    for constants in listed.combined:
        yield from combinations.short_names(value, constants)


def _thorough_names(value: arb, listed: ConstantList) -> Iterator[Name]:
    yield from _single_names(value, listed, _THOROUGH)
    for constants in listed.related + listed.combined:
        yield from combinations.names(value, constants, _THOROUGH)
    yield from products.names(value, listed.single)


def _single_names(value: arb, listed: ConstantList, reach: Reach = _LARGE) -> Iterator[Name]:
    """Give the names that have one constant at most."""
    if name := relations.algebraic(value, reach):
        yield name
    for constant in listed.single:
        if name := relations.mobius(value, [constant], reach):
            yield name


# Each proposes names from so many bits.
_ATTEMPTS = (
    (_quick_names, _QUICK_BITS),
    (_thorough_names, _THOROUGH.working_bits),
    (_single_names, _LARGE.working_bits),
)


def _holds_at_scale(name: Name, limit: LimitOf) -> bool:
    """Whether a name holds on as many bits as it takes to tell 1000 coth(1000) from 1000."""
    if exact := limit.exact():
        is_equal = exact.p * name.denominator[0] == exact.q * name.numerator[0]
        return bool(is_equal and not name.constants)
    degree = max(x.degree() for x in chain(*limit.walk.step.matrix))
    bits = math.ceil(_BITS_PER_SCALE * (degree + 2) * limit.scale)
    try:
        return bits <= _MAX_SCALE_BITS and _agreed_bits(name, limit.ball(bits), bits) is not None
    except WalkError:  # so many are out of reach
        return False


def _agreed_bits(name: Name, value: arb, bits: int) -> int | None:
    """Count the bits on which a name and a number are seen to agree. It is None if they differ."""
    with working_precision(bits + 64):
        difference = (name.ball(bits) - value) / abs(value).max(arb(1))
    if not (difference.is_finite() and difference.contains(0)):
        return None
    return bits if difference.is_zero() else -magnitude_bits(difference)


def _written_bits(name: Name, listed: ConstantList) -> float:
    """Estimate the binary logarithm of the number of names that are as simple as this one."""
    if not any(name.numerator):
        return _ZERO_BITS - _SURPLUS_BITS
    choices = len(name.constants) * math.log2(len(listed.single) + 1)
    return choices + sum(math.log2(2 * abs(k) + 1) for k in name.numerator + name.denominator)


def _is_due_to_rounding(name: Name) -> bool:
    """Say whether a name is only the long decimal, or the float, that was padded with zeros.

    A tiny decimal such as 1e-300 is within one unit of 0, which is no name for it either.
    """
    if name.kind != "rational":
        return False
    [p], [q] = name.numerator, name.denominator
    is_long = abs(p) > _PADDED_NUMERATOR and q > _PADDED_DENOMINATOR
    return not p or (is_long and pow(10, q.bit_length(), q) == 0)
