"""The results of a walk, and the error of one that has none."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, TypeVar

from modulon.errors import InputError

Number = TypeVar("Number", Fraction, float)
Status = Literal[
    "ok", "pole", "small_denominator", "rational", "not_converging", "unsettled", "filtered",
    "error",
]  # fmt: skip


class WalkError(InputError):
    """A walk has no value or no delta. This is a kind of `ValueError`.

    Attributes
    ----------
    status : str
        Why: ``"pole"``, ``"small_denominator"``, ``"rational"``, ``"not_converging"``,
        ``"unsettled"`` or ``"error"``.
    message : str
        The reason in words.
    step : int or None
        The step at which the walk meets a pole, if it does and the step is below 2**53.

    Examples
    --------
    >>> from modulon import cmf
    >>> try:
    ...     cmf.PCF("1", "1/(n - 4)").convergent(10)
    ... except cmf.WalkError as error:
    ...     print(error.status, error.step)
    pole 4
    """

    def __init__(self, status: Status, message: str, step: int | None = None) -> None:
        super().__init__(status, message, step)
        self.status = status
        self.message = message
        self.step = step

    def __str__(self) -> str:
        return f"{self.status}: {self.message}"


@dataclass(frozen=True)
class Convergent:
    """The value of a walk at one depth, or the reason that it has none.

    Attributes
    ----------
    status : str
        ``"ok"``, or the status of the `WalkError` that the walk would raise.
    value : Fraction or None
        p/q in lowest terms. It is None unless the status is ``"ok"``.
    step : int or None
        The step at which the walk meets a pole.
    message : str
        The reason for a status other than ``"ok"``.

    Examples
    --------
    >>> from modulon import cmf
    >>> cmf.convergents([("2n + 1", "n^2")], 4)
    [Convergent(status='ok', value=Fraction(555, 436), step=None, message='')]
    """

    status: Status
    value: Fraction | None = None
    step: int | None = None
    message: str = ""


@dataclass(frozen=True)
class Delta:
    """How well a walk approximates its limit.

    Attributes
    ----------
    status : str
        ``"ok"``, or the status of the `WalkError` that the walk would raise.
    delta : float or None
        The number with |p/q - limit| = q^-(1 + delta). If no limit was given it is the blind
        delta. It is None unless the status is ``"ok"``.
    blind_delta : float or None
        Delta with the value at twice the depth standing in for the limit.
    convergence_rate : float or None
        -log|p/q - limit| / depth, which is negative when the error is above 1.
    q_bits : int or None
        The length in bits of q, with p/q in lowest terms.
    value : str or None
        The start of the walk's own limit in decimal: at most 150 digits, cut and not rounded. It
        is ``"0"`` for a limit of 0, and None if no digit is certain.
    step : int or None
        The step at which the walk meets a pole.
    message : str
        The reason for a status other than ``"ok"``.

    Examples
    --------
    >>> from modulon import cmf
    >>> found = cmf.PCF("2n + 1", "n^2").measure(1000)
    >>> found.status, round(found.delta, 6), found.q_bits, found.value[:12]
    ('ok', -0.202193, 3190, '1.2732395447')
    """

    status: Status
    delta: float | None = None
    blind_delta: float | None = None
    convergence_rate: float | None = None
    q_bits: int | None = None
    value: str | None = None
    step: int | None = None
    message: str = ""


def required(number: Number | None, result: Convergent | Delta) -> Number:
    """Return a number from a result. If it is missing, raise the `WalkError` that says why."""
    if number is None:
        raise WalkError(result.status, result.message, result.step)
    return number
