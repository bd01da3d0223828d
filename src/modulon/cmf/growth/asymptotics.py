"""The class of convergence, the exact rate and the limiting delta of a walk."""

from dataclasses import dataclass

from modulon.cmf.walks.walk import Walk


@dataclass(frozen=True)
class Asymptotics:
    """How a walk behaves as its depth grows."""

    convergence: str
    rate: float
    factorial_reduction: bool | None
    delta: float | None
    delta_error: float | None


def asymptotics_of(walk: Walk, depth: int | None = None) -> Asymptotics:
    """Work out the asymptotics of a walk. `depth` is how far the growth of q is measured."""
    raise NotImplementedError
