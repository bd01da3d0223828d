"""The native steps of a field, against `step_along`."""

import random
from itertools import chain

import numpy as np
import pytest
from flint import fmpq, fmpz_poly

from modulon import cmf
from modulon.cmf import field_steps
from modulon.cmf.field_steps.batch import NEVER, TABLE
from modulon.cmf.fields import trajectory
from modulon.cmf.fields.field import _catalogue, rule_of

PFQ = [(2, 1, 1), (2, 1, -1), (2, 1, "1/2"), (3, 2, 1), (3, 2, -1), (3, 2, "1/2"), (4, 3, 1)]
PFQ += [(1, 1, "-3/2"), (0, 1, 2), (2, 0, "1/3"), (1, 2, 1), (3, 1, 5), (1, 0, 3)]
FIELDS = [*_catalogue(), *PFQ]
STARTS = [*map(fmpq, [-3, -2, -1, 0, 0, 1, 1, 1, 2, 2, 3, 7])]
FRACTIONS = [fmpq(1, 2), fmpq(3, 2), fmpq(-1, 2), fmpq(-4, 3), fmpq(5, 12)]


def rule_for(name, rng):
    if isinstance(name, tuple):
        return rule_of(cmf.pfq(*name))
    field = cmf.known(name)
    return rule_of(field.subs(**{x: rng.choice([2, 3, -2, -3, "1/2"]) for x in field.parameters}))


def random_walks(rule, rng, count, reach=2):
    for _ in range(count):
        values = rng.choice([STARTS, STARTS, STARTS + FRACTIONS])
        least = rng.choice([0, -reach])
        yield (
            [rng.choice(values) for _ in rule.axes],
            [rng.randint(least, reach) for _ in rule.axes],
        )


def built(rule, walks, **options):
    starts = [[[int(getattr(x, part)) for x in start] for start, _ in walks] for part in "pq"]
    moves = np.array([move for _, move in walks])
    return field_steps.build(rule, tuple(map(np.array, starts)), moves, **options)


def entries_in(steps, k):
    """Read a matrix as table.h describes it, and check that it is no larger than it must be."""
    offset, n_terms, n_limbs = (steps.table[k, TABLE[x]] for x in ("OFFSET", "N_TERMS", "N_LIMBS"))
    words = steps.words[offset:][: steps.rule.size**2 * n_terms * n_limbs]
    entries = [
        [int.from_bytes(x.tobytes(), "little", signed=True) for x in entry]
        for entry in words.reshape(-1, n_terms, n_limbs)
    ]
    assert n_limbs == max(max(x, ~x) for x in chain(*entries)).bit_length() // 64 + 1
    assert n_terms == 1 or any(entry[-1] for entry in entries)
    return [*map(fmpz_poly, entries)]


def up_to_sign(entries):
    return [entries, [-x for x in entries]]


def check_row(steps, k, expected):
    row = {name: steps.table[k, TABLE[name]] for name in TABLE if name != "N_FIELDS"}
    assert row["STATE"] == TABLE["BUILT"]
    assert entries_in(steps, k) in up_to_sign([*chain(*expected.matrix)])
    for name in ("first_pole", "first_zero", "first_singular"):
        assert row[name.upper()] == min(getattr(expected, name), NEVER), name
    if 0 < expected.determinant.degree() < 12:
        assert not any(
            abs(x) > int(row["ROOT_BOUND"]) for x, _ in expected.determinant.complex_roots()
        )


def check_step(step, expected):
    assert [*chain(*step.matrix)] in up_to_sign([*chain(*expected.matrix)])
    assert [step.numerator] in up_to_sign([expected.numerator])
    assert [step.denominator] in up_to_sign([expected.denominator])
    for name in ("first_pole", "first_zero", "first_singular"):
        assert getattr(step, name) == getattr(expected, name)


def check_walks(rule, walks):
    """Check the steps and their inverse transposes, and return the reference's steps."""
    forward, inverse = built(rule, walks), built(rule, walks, inverse_transpose=True)
    steps = [trajectory.step_along(rule, *walk) for walk in walks]
    for k, expected in enumerate(steps):
        check_row(forward, k, expected)
        check_step(forward.step(k), expected)
        check_row(inverse, k, expected.inverse_transpose())
    return steps


class Fixed:
    """A rule whose points do not move with n, for which `step_along` gives a constant matrix."""

    def __init__(self, rule, move):
        self.rule, self.move, self.size = rule, move, rule.size

    def unit_step(self, axis, sign, point):
        n = point[0].context().gen(0) if hasattr(point[0], "context") else point[0] ** 0 * 0 + N
        fixed = [x - t * n for x, t in zip(point, self.move, strict=True)]
        return self.rule.unit_step(axis, sign, fixed)


N = fmpz_poly([0, 1])


def check_constants(rule, walks):
    forward = built(rule, walks, constant=True)
    inverse = built(rule, walks, constant=True, inverse_transpose=True)
    for k, (start, move) in enumerate(walks):
        expected = trajectory.step_along(Fixed(rule, move), start, move)
        check_row(forward, k, expected)
        check_row(inverse, k, expected.inverse_transpose())


@pytest.mark.parametrize("name", FIELDS, ids=str)
def test_seeded_walks_equal_the_reference(name):
    rng = random.Random(str(name))
    rule = rule_for(name, rng)
    check_walks(rule, [*random_walks(rule, rng, 60 // len(rule.axes) // rule.size)])
    check_constants(rule, [*random_walks(rule, rng, 3)])
