"""A walk: a step, and the way p and q are read from the product of its steps."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

from flint import fmpz_mat

from modulon.arguments import is_integer
from modulon.cmf.limits import Limit
from modulon.cmf.results import WalkError
from modulon.cmf.steps import Step
from modulon.errors import InputError, InputTypeError
from modulon.parallel.cached import cached_property

MAX_DEPTH = 10_000_000
MAX_PRODUCT_BITS = 1 << 33


@dataclass(frozen=True)
class Walk:
    """At depth N, p and q are the diagonal of rows * T(0) ... T(N - 1) * columns."""

    step: Step
    rows: fmpz_mat
    columns: fmpz_mat
    limit: Limit | None = None
    is_fraction: bool = False  # a continued fraction: T(0) is its step 1, and b(k) = 0 ends it

    @cached_property
    def reads_one_column(self) -> bool:
        return all(left == right for left, right in self.columns.tolist())

    @cached_property
    def is_second_order(self) -> bool:
        """Whether p and q obey one three-term recurrence, as in a continued fraction."""
        return self.step.size == 2 and self.reads_one_column

    @cached_property
    def freezing_depth(self) -> float:
        """The depth from which p/q is known to change no more, or infinity."""
        if not self.is_second_order:
            return float("inf")
        return self.step.first_singular + (0 if self.is_fraction else 1)

    def check(self, depth: int) -> None:
        """Raises a WalkError if the product to this depth is undefined or too large."""
        check_product(self.step, depth, first_step=int(self.is_fraction))


def check_product(step: Step, depth: int, first_step: int = 0) -> None:
    n_bits = depth * step.bound_bits(depth) * step.size**2
    if n_bits > MAX_PRODUCT_BITS:
        raise WalkError(
            "error",
            f"the product of {depth:,} steps may take {n_bits >> 23:,} MiB; "
            f"the limit is {MAX_PRODUCT_BITS >> 23:,} MiB",
        )
    if step.first_pole < depth:
        raise pole(int(step.first_pole) + first_step)


def pole(step: int) -> WalkError:
    return WalkError("pole", f"the walk meets a pole at step {step}", step)


def checked_depth(depth: Any, least: int) -> int:
    if not is_integer(depth):
        raise InputTypeError(f"depth must be an integer, not {depth!r}")
    if not least <= depth <= MAX_DEPTH:
        raise InputError(f"depth must be between {least} and {MAX_DEPTH:,}, not {depth}")
    return operator.index(depth)
