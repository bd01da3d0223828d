"""Real constants given as expressions, enclosed in balls of any precision."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from operator import add, mul, sub, truediv

from flint import acb, arb, ctx

from modulon.cmf.expressions import grammar
from modulon.cmf.expressions.grammar import MAX_EXPONENT, MAX_NUMBER_BITS, as_text, quote
from modulon.cmf.precision import bit_length, working_precision
from modulon.errors import InputError

CONSTANTS: dict[str, Callable[[], arb]] = {
    "pi": arb.pi,
    "Pi": arb.pi,
    "E": arb.const_e,
    "e": arb.const_e,
    "Catalan": arb.const_catalan,
    "catalan": arb.const_catalan,
    "EulerGamma": arb.const_euler,
    "GoldenRatio": lambda: (1 + arb(5).sqrt()) / 2,
}
_OPERATIONS = {"+": add, "-": sub, "*": mul, "/": truediv}
_METHODS = {"ln": "log", "Ei": "ei"}
# FLINT cannot be interrupted, and its time grows with these functions' arguments.
_MAX_ARGUMENTS = dict.fromkeys(("zeta", "gamma"), MAX_EXPONENT) | dict.fromkeys(
    ("Ei", "erf", "erfc", *grammar.BESSEL_FUNCTIONS), 1000
)
_BESSEL_GUARD_BITS = 3072  # the series of K at x = 1000 cancels 2 x / log(2) bits
_MAX_GUARD_BITS = 16384
_LARGEST = arb((1, MAX_NUMBER_BITS))


@dataclass(frozen=True)
class Limit:
    """A real number. A decimal in its text is only trusted to one unit in the last place."""

    text: str
    tree: grammar.Node = field(compare=False)
    guard_bits: int = 0
    """This much more precision covers what the expression loses by cancellation."""

    @staticmethod
    def of(value: object) -> "Limit":
        return value if isinstance(value, Limit) else _read(as_text(value))

    @staticmethod
    def optional(value: object) -> "Limit | None":
        return None if value is None else Limit.of(value)

    def ball(self, bits: int) -> arb:
        """Return a ball around the number, computed with at least this working precision."""
        granule = 1 << max(6, bits.bit_length() - 3)  # so that neighbouring walks share one
        return _enclose(self, -(-bits // granule) * granule + self.guard_bits)

    @property
    def n_decimal_digits(self) -> int | None:
        """The significant digits of the shortest decimal in the text, or None if it has none."""
        lengths = [
            len(leaf.text.lower().partition("e")[0].replace(".", "").lstrip("0"))
            for leaf in grammar.leaves(self.tree)
            if isinstance(leaf, grammar.Number) and not leaf.is_integer
        ]
        return min(lengths, default=None)

    @property
    def resolution(self) -> arb:
        """A number far below any part of the expression, such as the last term of pi + 1/10^400."""
        with working_precision(64):
            return arb((1, -64 - _height_bits(self.tree)))


@functools.lru_cache(maxsize=256)
def _read(text: str) -> Limit:
    tree = grammar.parse(text)
    first_guards = [_BESSEL_GUARD_BITS] if "bessel" in text else [0, 1024]
    try:
        for guard_bits in (*first_guards, _MAX_GUARD_BITS):
            limit = Limit(text, tree, guard_bits)
            ball = limit.ball(128)
            is_sharp = ball.rel_accuracy_bits() >= 64 or ball.rad() < 2.0**-64
            if ball.is_finite() and (is_sharp or limit.n_decimal_digits is not None):
                return limit
        raise InputError(f"it is not a finite real number, or over {_MAX_GUARD_BITS:,} bits cancel")
    except InputError as error:
        raise InputError(f"cannot use the constant {quote(text)}: {error}") from None


@functools.lru_cache(maxsize=64)
def _enclose(limit: Limit, bits: int) -> arb:
    with working_precision(bits):
        return _evaluate(limit.tree)


def _evaluate(node: grammar.Node) -> arb:
    match node:
        case grammar.Number():
            exact, unit = node.value_and_unit()
            return arb(exact.p) if node.is_integer else arb(exact) + arb(0, 1) * arb(unit)
        case grammar.Name(name):
            if name not in CONSTANTS:
                raise InputError(
                    f"unknown name {quote(name)} (allowed: pi, E, Catalan, EulerGamma, "
                    "GoldenRatio, and functions such as zeta(3), log(2) and sqrt(5))"
                )
            return CONSTANTS[name]()
        case grammar.Call(name, argument, order):
            values = [_evaluate(part) for part in (argument, order) if part]
            if name in _MAX_ARGUMENTS and any(abs(x) > _MAX_ARGUMENTS[name] for x in values):
                raise InputError(
                    f"the argument of {name} is above the limit of {_MAX_ARGUMENTS[name]}"
                )
            if order:
                return _bounded(_bessel(name, *values))
            return _bounded(getattr(values[0], _METHODS.get(name, name))())
        case grammar.Power(base, exponent):
            power = _evaluate(exponent)
            if abs(power) > MAX_EXPONENT:
                raise InputError(f"an exponent is above the limit of {MAX_EXPONENT}")
            return _bounded(_evaluate(base) ** power)
        case grammar.Chain(operands):
            total = arb(0 if node.is_sum else 1)
            for operator, operand in operands:
                value = _evaluate(operand)
                if operator == "/" and value.is_zero():
                    raise InputError("it divides by zero")
                total = _OPERATIONS[operator](total, value)
            return _bounded(total)


def _bessel(name: str, argument: arb, order: arb) -> arb:
    # On the real line FLINT may integrate K numerically, for minutes. A disc makes it sum a series.
    width = arb(0, (1, -2 * ctx.prec)) * argument if name == "besselk" else 0
    value = getattr(acb(argument, width), f"bessel_{name[-1]}")(acb(order))
    real: arb = value.real
    return real if argument > 0 or value.imag.is_zero() else arb("nan")


def _bounded(value: arb) -> arb:
    if abs(value) > _LARGEST or 0 < abs(value) * _LARGEST < 1:
        raise InputError(f"a number in it is above the limit of {MAX_NUMBER_BITS:,} bits")
    return value


def _height_bits(node: grammar.Node) -> int:
    """Estimate the most bits by which a term of the expression is above or below 1."""
    if isinstance(node, grammar.Chain):
        heights = [_height_bits(operand) for _, operand in node.operands]
        return max(heights) if node.is_sum else sum(heights)
    value = _evaluate(node)
    return abs(bit_length(value.mid())) if value.is_finite() else 0
