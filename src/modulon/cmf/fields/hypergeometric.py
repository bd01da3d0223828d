"""The fields of the hypergeometric functions pFq.

Let D(u) = u (u + y_0 - 1) ... (u + y_(q-1) - 1) - z (u + x_0) ... (u + x_(p-1)), and let C be its
companion matrix. A step forward in x_i is I + C / x_i, a step back in y_j is I + C / (y_j - 1), and
the opposite steps are the inverses. The matrices are made at the point where they are needed:
written out in all p + q variables they would have 2^p terms.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Protocol, Self, TypeVar

from flint import fmpq

from modulon.arguments import whole_number
from modulon.cmf.fields.trajectory import Quotient
from modulon.errors import InputError

MAX_ORDER = 64


class _RingElement(Protocol):
    """A coordinate of a point: a polynomial, or a value that `cmf.tape` is recording."""

    def __add__(self, other: Self | int, /) -> Self: ...
    def __sub__(self, other: Self | int, /) -> Self: ...
    def __mul__(self, other: Self | int | fmpq, /) -> Self: ...
    def __neg__(self) -> Self: ...
    def __pow__(self, exponent: int, /) -> Self: ...


Element = TypeVar("Element", bound=_RingElement)


class HypergeometricRule:
    """The rule of a pFq field. `z` is a number, or the name of a parameter."""

    def __init__(self, p: int, q: int, z: fmpq | str) -> None:
        p, q = whole_number(p, "p", 0, MAX_ORDER), whole_number(q, "q", 0, MAX_ORDER)
        self.p, self.q, self.z = p, q, z
        self.axes = (*(f"x{i}" for i in range(p)), *(f"y{j}" for j in range(q)))
        self.parameters: tuple[str, ...] = (z,) if isinstance(z, str) else ()
        self.size = max(p, q + 1) - (p == q + 1 and z == 1)
        if z == 0 or z in self.axes or not self.axes or not self.size:
            raise InputError(f"there is no {p}F{q} field at z = {z}")

    def unit_step(
        self, axis: int, sign: int, point: Sequence[Element], *, without_a: bool = False
    ) -> Quotient[Element]:
        """Return a unit step. With `without_a`, the inverse of I + C / a is divided by a."""
        is_upper = axis < self.p
        if (sign > 0) == is_upper:
            return self._direct(point[axis] - (not is_upper), self._polynomial(point))
        point = [x + sign if k == axis else x for k, x in enumerate(point)]
        a = point[axis] - (not is_upper)
        return self._inverse(a, self._polynomial(point), a**0 if without_a else a)

    def substitute(self, values: dict[str, fmpq]) -> HypergeometricRule:
        return HypergeometricRule(self.p, self.q, values[self.parameters[0]])

    def describe(self) -> dict[str, object]:
        return {"p": self.p, "q": self.q, "z": str(self.z)}

    def _polynomial(self, point: Sequence[Element]) -> list[Element]:
        """Return the coefficients of D, constant term first."""
        one = point[0] * 0 + 1
        z = point[-1] if isinstance(self.z, str) else one * self.z
        lower = _expand(one, [one * 0, *(y - 1 for y in point[self.p : self.p + self.q])])
        upper = _expand(z, list(point[: self.p]))
        padding = [one * 0] * self.size
        terms = [x - y for x, y in zip(lower + padding, upper + padding, strict=False)]
        return terms[: self.size + 1]

    def _direct(self, a: Element, d: list[Element]) -> Quotient[Element]:
        """Return I + C / a."""
        lead, size = d[-1], self.size
        entries = [[a * 0] * size for _ in range(size)]
        for i in range(size):
            entries[i][i] = a * lead
            entries[i][-1] -= d[i]
            if i:
                entries[i][i - 1] = lead
        return Quotient(entries, a * lead)

    def _inverse(self, a: Element, d: list[Element], scale: Element) -> Quotient[Element]:
        """Return (I + C / a)^-1. Its column j holds the coefficients of a u^j / (u + a) modulo D.

        With D = (u + a) R + r and u^j = (u + a) Q + (-a)^j, that is a (Q - (-a)^j R / r).
        `scale` takes the place of the first factor, a.
        """
        quotient = [d[-1]]
        for coefficient in reversed(d[:-1]):
            quotient.insert(0, coefficient - a * quotient[0])
        remainder = quotient.pop(0)
        powers = [scale * (-a) ** j for j in range(self.size)]
        entries = [[-power * coefficient for power in powers] for coefficient in quotient]
        for j in range(self.size):
            for i in range(j):
                entries[i][j] += remainder * powers[j - 1 - i]
        return Quotient(entries, remainder)


def _expand(lead: Element, shifts: list[Element]) -> list[Element]:
    """Return the coefficients in u of lead * (u + shifts[0]) * (u + shifts[1]) * ..."""
    coefficients = [lead]
    for shift in shifts:
        scaled = [shift * coefficient for coefficient in coefficients]
        coefficients = [scaled[0], *map(operator.add, scaled[1:], coefficients), lead]
    return coefficients
