"""Checks a search's formulas that are not in the catalogue, without modulon.

    python examples/check_with_mpmath.py examples/cubic.csv [DIGITS]

It takes integer polynomials of the degrees that have factorial reduction, in a table of classes.
"""

import ast
import csv
import operator
import re
import sys
from pathlib import Path

import mpmath

GUARD_DIGITS = 100
OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
OPERATORS |= {ast.Div: operator.truediv, ast.Pow: operator.pow}
NAMES = {"pi": mpmath.pi, "E": mpmath.e, "Catalan": mpmath.catalan, "zeta": mpmath.zeta}
NAMES |= {name: getattr(mpmath, name) for name in ("log", "sqrt", "exp", "tan", "acosh")}


def value_of(node):
    """Evaluate the syntax tree of a name. The text is never run as code."""
    match node:
        case ast.Constant(int(number)):
            return mpmath.mpf(number)
        case ast.Name(name):
            return +NAMES[name]
        case ast.Call(ast.Name(name), [argument]):
            return NAMES[name](value_of(argument))
        case ast.UnaryOp(ast.USub(), operand):
            return -value_of(operand)
        case ast.BinOp(left, operation, right):
            return OPERATORS[type(operation)](value_of(left), value_of(right))
    raise ValueError(f"cannot evaluate {ast.unparse(node)}")


def coefficients(text):
    """List the coefficients of a polynomial that is multiplied out, highest first."""
    terms = {}
    for term in text.replace(" - ", " + -").split(" + "):
        sign, factor, n, power = re.fullmatch(r"(-?)(\d*)\*?(n?)\**(\d*)", term).groups()
        terms[int(power or len(n))] = int(sign + (factor or "1"))
    return [terms.get(power, 0) for power in range(max(terms), -1, -1)]


def shifted(polynomial):
    """Return the coefficients of p(n + 1)."""
    result = list(polynomial)
    for stop in range(len(result), 1, -1):
        for k in range(1, stop):
            result[k] += result[k - 1]
    return result


def tail_series(a, b, count):
    """Expand t(n) = a(n) + b(n + 1) / t(n + 1) as n^d (t0 + t1 / n + ...), where b has degree 2d.

    With u(n) = t(n + 1), it matches the powers of n in (t - a) u = b(n + 1).
    """
    d, b = len(b) // 2, shifted(b) + [0] * count
    a = [0] * (d + 1 - len(a)) + a + [0] * count
    t0 = (a[0] + mpmath.sqrt(a[0] ** 2 + 4 * b[0])) / 2
    t, u, lag = [], [mpmath.mpf(0)] * (count + 2), int(a[0] ** 2 + 4 * b[0] == 0)

    def residual(order):
        return mpmath.fdot((x - a[k], u[order - k]) for k, x in enumerate(padded(order))) - b[order]

    def padded(order):
        return t[: order + 1] + [0] * (order + 1 - len(t))

    def append(term):
        k = len(t)
        t.append(term)
        for j in range(len(u) - k):  # the binomial series of (1 + 1/n)^(d - k)
            u[k + j] += term
            term = term * (d - k - j) / (j + 1)

    append(t0)
    if lag:  # a double root: t1 is the larger root of a quadratic, and t_k is found an order late
        linear = t0 - a[1]
        append((-linear + mpmath.sqrt(linear**2 - 4 * residual(2))) / 2)
    while (k := len(t)) < count:
        slope = 2 * t[1] - a[1] + t0 * k if lag else 2 * t0 - a[0]
        append(-residual(k + lag) / slope)
    return t


def limit(a, b, digits):
    """Run the tail back to n = 0 from its series, far enough out for that many digits."""
    count, depth = digits // 2 + 10, 10 * digits + 1000
    tail = depth ** (len(b) // 2) * mpmath.polyval(
        tail_series(a, b, count)[::-1], 1 / mpmath.mpf(depth)
    )
    for n in range(depth, 0, -1):
        tail = mpmath.polyval(a, n - 1) + mpmath.polyval(b, n) / tail
    return tail


def main(path, digits=1000):
    digits = int(digits)
    mpmath.mp.dps = 2 * digits + GUARD_DIGITS
    with Path(path).open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["catalogue"] == "not in the catalogue"]
    n_wrong = 0
    for row in rows:
        a, b, name = (row[key].removeprefix("'") for key in ("a", "b", "identified"))
        value = value_of(ast.parse(name, mode="eval").body)
        agrees = (
            abs(limit(coefficients(a), coefficients(b), digits) / value - 1)
            < mpmath.mpf(10) ** -digits
        )
        print(f"{'agrees' if agrees else 'DIFFERS'} to {digits} digits: PCF({a}, {b}) = {name}")
        n_wrong += not agrees
    return 1 if n_wrong or not rows else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
