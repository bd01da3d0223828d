"""The class of convergence, the exact rate and the limiting delta of a walk."""

from dataclasses import dataclass
from functools import partial

from modulon.cmf.growth import denominators, limiting_delta, reduction
from modulon.cmf.growth.classes import class_and_rate
from modulon.cmf.recurrences.fractions import Deflated, fraction_of
from modulon.cmf.walks import measure
from modulon.cmf.walks.limits.convergence import Convergence
from modulon.cmf.walks.results import WalkError
from modulon.cmf.walks.walk import Walk, checked_depth
from modulon.device import registry

_POWER_DEPTH = 250  # g is measured from this depth to four times it,
_POWER_SCALES = 8  # or from so many times the size of the roots
_LIMIT_DEPTH = 32  # the test for an infinite limit walks on from here as far as it must


@dataclass(frozen=True)
class Asymptotics:
    """How a walk behaves as its depth grows.

    Attributes
    ----------
    convergence : str
        How the error falls: ``"factorial"``, ``"exponential"``, ``"root"``, ``"power"`` or
        ``"alternating"``.
    rate : float
        The exact limit of -log(error) / depth. It is infinite in the factorial class, and 0 in the
        last three.
    factorial_reduction : bool or None
        Whether q in lowest terms grows only exponentially. It is None in the factorial and root
        classes, where no q does.
    delta : float or None
        The number that delta tends to. It is None if the roots of the terms are too large for the
        default depth, or if q grows only as a power of the depth.
    delta_error : float or None
        How far `delta` may be from the true limit. It is an estimate and no proven bound.
    factorial_power : float or None
        The power of N! that is left in the reduced q, measured between depths 250 and 1,000, or
        later if the roots are large. It is None if the terms or their roots are too large for that.

    Examples
    --------
    >>> from modulon import cmf
    >>> growth = cmf.PCF("6n + 3", "-n^2").asymptotics()
    >>> growth.convergence, round(growth.rate, 6), growth.factorial_reduction
    ('exponential', 3.525494, True)
    >>> abs(growth.delta - 0.27608) < growth.delta_error < 0.002
    True
    """

    convergence: str
    rate: float
    factorial_reduction: bool | None
    delta: float | None
    delta_error: float | None
    factorial_power: float | None


def asymptotics_of(walk: Walk, depth: int | None = None) -> Asymptotics:
    """Work out the asymptotics of a 2 x 2 walk. `depth` is how far the growth of q is measured.

    A walk that has no continued fraction, ends or has no finite limit raises a `WalkError`.
    """
    depth = None if depth is None else checked_depth(depth, least=1)
    fraction = fraction_of(walk)
    kind = class_and_rate(fraction.a, fraction.b)
    limit = Convergence.of(walk, _LIMIT_DEPTH, registry.host())
    if limit.refined() is None and limit.outcome == "grows":
        raise WalkError("not_converging", "p/q grows without bound")
    reduces = reduction.reduces(fraction.a, fraction.b)
    delta, error = limiting_delta.limiting_delta(fraction, kind, reduces, depth)
    return Asymptotics(*kind, reduces, delta, error, _factorial_power(fraction))


def _factorial_power(fraction: Deflated) -> float | None:
    walk = fraction.walk()
    depth = max(_POWER_DEPTH, round(_POWER_SCALES * limiting_delta.scale(fraction.a, fraction.b)))
    if not limiting_delta.is_affordable(walk.step, 4 * depth):
        return None
    work = partial(denominators.factorial_power, walk.step, walk.rows, depth)
    return measure.alone(work, 4 * depth, None)
