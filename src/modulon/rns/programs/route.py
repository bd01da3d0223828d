"""The part of a walk that does not depend on where it starts."""

from collections.abc import Sequence
from typing import NamedTuple

from modulon.rns.programs.bytecode import Program
from modulon.rns.programs.circuit import Recurrence
from modulon.rns.programs.lowering import lower


class Route(NamedTuple):
    """What all the walks of a call have in common."""

    program: Program
    constants: tuple[int, ...]
    direction: list[int]
    depth: int
    snapshots: tuple[int, int] = (0, 0)

    def point(self, shift: Sequence[int], t: int) -> list[int]:
        """Give the point of step `t` of the walk that starts at `shift`."""
        return [s + t * d for s, d in zip(shift, self.direction, strict=True)]

    def code(self, *, exact: bool) -> Recurrence:
        """Give the program as straight-line code, for residues if `exact` and else for floats."""
        return lower(self.program, self.constants, self.depth, exact)
