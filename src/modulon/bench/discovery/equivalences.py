"""Proofs of equivalence, the classes of a search's hits, and the catalogue."""

import itertools
from collections.abc import Iterator

from modulon import cmf
from modulon.bench.measure import Row, Settings, confirm, seconds
from modulon.cmf.equivalences.catalogue import Catalogue
from modulon.cmf.equivalences.classes import classes_of
from modulon.cmf.equivalences.decision import equivalence
from modulon.device.base import Device

_N_PAIRS = 121  # as many as euler2ai's graph has edges
_PAIRS_SECONDS = 10.0
_HIT_MILLISECONDS = 10.0
_FIELD_STARTS = [(1, 1, 2), (2, 1, 3), (3, 2, 6), (2, 3, 7)]
# Walks of 2F1 at z = -1 along these give fractions whose b has a degree of up to about 20.
_TRAJECTORIES = [(1, 1, 2), (1, 2, 3), (1, 2, 4), (2, 3, 5), (2, 3, 6), (3, 4, 7), (3, 4, 8)]
_LONG_TRAJECTORY = (13, 15, 29)


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    pairs = list(itertools.islice(_pairs(), 5 if settings.quick else _N_PAIRS))
    work = f"{len(pairs)} equivalences of fractions from 2F1, proven"
    yield Row(work, "cpu", _proving(pairs, work), "s", target=_target(_PAIRS_SECONDS, settings))
    if not settings.quick:
        field = cmf.pfq(2, 1, -1)
        first, second = (field.pcf(start, _LONG_TRAJECTORY)[0] for start in _FIELD_STARTS[::2])
        work = f"equivalence of two walks of 2F1 along {_LONG_TRAJECTORY}"
        yield Row(work, "cpu", _proving([(first, second)], work), "s")

    hits, n_classes = _hits(2 if settings.quick else 200)
    work = f"{len(hits):,} formulas into {n_classes:,} classes, for each formula"
    confirm(len(classes_of(hits)) == n_classes, work)
    each = seconds(lambda: classes_of(hits), samples=1) * 1000 / len(hits)
    yield Row(work, "cpu", each, "ms", target=_target(_HIT_MILLISECONDS, settings))

    catalogue, listed = Catalogue(), cmf.PCF("3n^2 + 15n + 19", "-2n(n + 2)^3")
    work = "a formula for Catalan's constant, found in the catalogue"
    confirm("Catalan" in catalogue.standing(listed), work)
    yield Row(work, "cpu", seconds(lambda: catalogue.standing(listed)) * 1000, "ms")


def _target(target: float, settings: Settings) -> float | None:
    return None if settings.quick else target


def _proving(pairs: list[tuple[cmf.PCF, cmf.PCF]], work: str) -> float:
    confirm(all(itertools.starmap(equivalence, pairs)), work)
    return seconds(lambda: [equivalence(*pair) for pair in pairs], samples=3)


def _pairs() -> Iterator[tuple[cmf.PCF, cmf.PCF]]:
    """Pair walks along one line, from other starts and at twice the stride, which needs a fold."""
    field = cmf.pfq(2, 1, -1)
    for trajectory in _TRAJECTORIES:
        strides = trajectory, tuple(2 * x for x in trajectory)
        formulas = [field.pcf(start, stride)[0] for stride in strides for start in _FIELD_STARTS]
        yield from itertools.islice(itertools.combinations(formulas, 2), 18)


def _hits(size: int) -> tuple[list[cmf.PCF], int]:
    """Make classes that share their rate and their b with Apery's, each under five shifts of n."""
    hits = [
        cmf.PCF(f"17({m}^3 + ({m} + 1)^3) + {v}(2{m} + 1)", f"-{m}^6")
        for m in (f"(n + {shift})" for shift in range(5))
        for v in range(-size, size)
    ]
    return hits, 2 * size
