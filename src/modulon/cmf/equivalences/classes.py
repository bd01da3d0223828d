"""Groups formulas into classes of equivalent ones."""

from collections.abc import Iterable

from modulon.cmf.formulas.pcf import PCF


def classes_of(formulas: Iterable[PCF], most: int | None = None) -> list[list[int]]:
    """List the positions of each class's formulas. Classes are in the order of their first ones.

    It stops reading at the formula that would begin class number `most` + 1.
    """
    raise NotImplementedError
