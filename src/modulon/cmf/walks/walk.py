"""A walk: a step, and the way p and q are read from the product of its steps."""

from dataclasses import dataclass
from math import inf

from flint import fmpz_mat

from modulon.arguments import shown, whole_number
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.steps import Step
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
    """The limit that the user gave, if any."""
    is_fraction: bool = False
    """Whether it is a continued fraction. Then T(0) is called step 1, and b(k) = 0 ends it."""

    @cached_property
    def reads_one_column(self) -> bool:
        return reads_one_column(self.columns)

    @cached_property
    def is_second_order(self) -> bool:
        """Whether p and q obey one three-term recurrence, as in a continued fraction."""
        return self.step.size == 2 and self.reads_one_column

    @cached_property
    def freezing_depth(self) -> float:
        """The depth from which p/q is known to change no more, or infinity."""
        if not self.is_second_order:
            return inf
        return self.step.first_singular + (0 if self.is_fraction else 1)

    @property
    def is_endless(self) -> bool:
        """Whether the walk never meets a pole or a zero matrix, and never freezes."""
        return min(self.step.first_pole, self.step.first_zero, self.freezing_depth) == inf

    def end(self) -> WalkError:
        """Say what first stops a walk that is not endless. However late, it leaves no limit."""
        step = self.step
        if step.first_pole <= min(step.first_zero, self.freezing_depth):
            return pole(int(step.first_pole) + self.is_fraction)
        if step.first_zero < self.freezing_depth:
            depth = shown(int(step.first_zero) + 1)
            return WalkError("small_denominator", f"q is 0 from depth {depth} on")
        return self.frozen()

    def frozen(self) -> WalkError:
        """Make the error for a walk that has a `freezing_depth`."""
        depth = shown(int(self.freezing_depth))
        return WalkError("rational", f"the walk freezes at depth {depth}")

    def check(self, depth: int) -> None:
        """Raise a `WalkError` if the product to this depth is undefined or too large."""
        check_product(self.step, depth, first_step=int(self.is_fraction))


def reads_one_column(projection: fmpz_mat) -> bool:
    """Whether p and q are read with the same column."""
    return all(left == right for left, right in projection.tolist())


def check_product(step: Step, depth: int, first_step: int = 0) -> None:
    """Raise a `WalkError` for a product that is too large or has a pole. T(0) is `first_step`."""
    if (n_bits := step.product_bits(depth)) > MAX_PRODUCT_BITS:
        size = f"{n_bits >> 23:,} MiB; the limit is {MAX_PRODUCT_BITS >> 23:,} MiB"
        raise WalkError("error", f"the product of {depth:,} steps may take {size}")
    if step.first_pole < depth:
        raise pole(int(step.first_pole) + first_step)


def pole(step: int) -> WalkError:
    """Make the error for a pole. A step too large for JSON to hold exactly is only in its text."""
    message = f"the walk meets a pole at step {shown(step)}"
    return WalkError("pole", message, step if step < 1 << 53 else None)


def checked_depth(depth: object, least: int) -> int:
    return whole_number(depth, "depth", least, MAX_DEPTH)
