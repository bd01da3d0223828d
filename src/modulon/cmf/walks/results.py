"""What a walk comes to."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from modulon.errors import InputError

Status = Literal[
    "ok", "pole", "small_denominator", "rational", "not_converging", "unsettled", "filtered",
    "error",
]  # fmt: skip


class WalkError(InputError):
    """A walk has no value or no delta. `status` says why, and `step` where a pole lies."""

    def __init__(self, status: Status, message: str, step: int | None = None) -> None:
        super().__init__(status, message, step)
        self.status = status
        self.message = message
        self.step = step

    def __str__(self) -> str:
        return f"{self.status}: {self.message}"


@dataclass(frozen=True)
class Convergent:
    """The value of a walk at one depth; None unless the status is "ok"."""

    status: Status
    value: Fraction | None = None
    step: int | None = None
    message: str = ""

    def checked(self) -> Fraction:
        """The value, or a WalkError."""
        if self.value is None:
            raise WalkError(self.status, self.message, self.step)
        return self.value


@dataclass(frozen=True)
class Delta:
    """How well a walk approximates its limit. `delta` is None unless the status is "ok".

    `convergence_rate` is -log|p/q - limit| / depth, negative when the error is above 1.
    `value` is the start of the walk's own limit in decimal: at most 150 digits, cut and not
    rounded. It is "0" for a limit of 0, and None if no digit is certain.
    """

    status: Status
    delta: float | None = None
    blind_delta: float | None = None
    convergence_rate: float | None = None
    q_bits: int | None = None
    value: str | None = None
    step: int | None = None
    message: str = ""

    def checked(self) -> float:
        """The delta, or a WalkError."""
        if self.delta is None:
            raise WalkError(self.status, self.message, self.step)
        return self.delta
