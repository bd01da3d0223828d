"""The native steps of a field, against `step_along`."""

import random
import re
from itertools import chain

import numpy as np
import pytest
from flint import fmpq, fmpq_poly, fmpz_poly
from hypothesis import given
from hypothesis import strategies as st

import modulon
from modulon import cmf
from modulon.cmf import field_steps
from modulon.cmf.field_steps import recording, unit_steps
from modulon.cmf.field_steps.backends import cpu
from modulon.cmf.field_steps.batch import NEVER, TABLE
from modulon.cmf.fields import trajectory
from modulon.cmf.fields.field import _catalogue, rule_of
from modulon.cmf.walks import matrices
from modulon.cmf.walks.steps import Step
from modulon.device import headers
from modulon.errors import InputError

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


def walk(start, move):
    return [*map(fmpq, start)], move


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
    if 0 < expected.determinant.degree() < 12 and row["ROOT_BOUND"] != NEVER:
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
    steps = [trajectory.step_along(rule, *line) for line in walks]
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
        n = fmpq_poly([0, 1]) if isinstance(point[0], fmpq_poly) else point[0].context().gen(0)
        fixed = [x - t * n for x, t in zip(point, self.move, strict=True)]
        return self.rule.unit_step(axis, sign, fixed)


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


@given(st.sampled_from(FIELDS), st.randoms(use_true_random=True))
def test_any_walk_equals_the_reference(name, rng):
    rule = rule_for(name, rng)
    check_walks(rule, [*random_walks(rule, rng, 2, reach=24 // len(rule.axes) // rule.size + 1)])
    check_constants(rule, [*random_walks(rule, rng, 1)])


def random_polynomial(rng):
    """Draw from few factors, so that they meet again after a shift, and have integer roots."""
    large = rng.choice([3, 2**31 - 1, 2**63, 2**64 + 1, 10**45])
    factors = [
        "x",
        "(x - 3)",
        "(2*x + 1)",
        "(x^2 + 1)",
        "(x^2 - 7)",
        f"({large}*x + 1)",
        f"{large}",
    ]
    terms = ["*".join(rng.choices(factors, k=rng.randint(1, 3))) for _ in range(rng.randint(1, 2))]
    return " - ".join(terms)


@given(st.randoms(use_true_random=True))
def test_any_matrix_of_one_axis_equals_the_reference(rng):
    size = rng.randint(1, 3)
    rows = [[random_polynomial(rng) for _ in range(size)] for _ in range(size)]
    rows[0][0] = f"({rows[0][0]} + 5) / (x^2 - 2)" if rng.randrange(2) else f"1 / (x + {size})"
    rule = rule_of({"x": rows})
    for line in random_walks(rule, rng, 2, reach=3):
        check_step(field_steps.one_step(rule, *line), trajectory.step_along(rule, *line))


def gauge_field(rows):
    """Return the field U(v)^-1 U(v + 1) of a 2 x 2 matrix U, whose determinant has any factors."""
    (a, b), (c, d) = rows = [[f"({x})" for x in row] for row in rows]
    inverse = [[f"{x} / ({a}*{d} - {b}*{c})" for x in row] for row in [[d, f"-{b}"], [f"-{c}", a]]]

    def matrix(axis):
        moved = [[x.replace(axis, f"({axis} + 1)") for x in row] for row in rows]
        return [[f"{x}*{moved[0][j]} + {y}*{moved[1][j]}" for j in (0, 1)] for x, y in inverse]

    return rule_of({axis: matrix(axis) for axis in "xy"})


@pytest.mark.parametrize("corner", ["x*y - 6", "x^2 - y^2 + y - 2", "x^3 - 1000*y - 2*x*y"])
def test_factors_that_split_or_vanish_on_the_line(corner):
    rule = gauge_field([[corner, "x - y"], ["0", "x + y^2 + 1"]])
    check_walks(rule, [*random_walks(rule, random.Random(corner), 40)])
    check_constants(rule, [walk([2, 2], [1, 2]), walk([2, 3], [2, 1]), walk([0, 1], [3, -3])])


def test_a_far_root_of_a_factor_that_is_not_linear():
    rule = gauge_field([["x^2 + y", "1"], ["0", "1"]])
    [step] = check_walks(rule, [walk([0, -(1000003**2)], [1, 0])])
    assert (step.first_pole, step.first_singular) == (1000003, 1000002)


@pytest.mark.parametrize("bits", [5, 9, 13, 14, 15, 20, 21, 22, 30, 31, 32, 42, 43, 44, 56])
def test_coefficients_around_the_ends_of_limbs(bits):
    for field, rest in ((cmf.pfq(2, 1, -1), [1, 2]), (cmf.pfq(3, 2, 1), [1, 1, 2, 3])):
        edges = [2**bits - 1, 2**bits, -(2**bits), fmpq(1, 2**bits - 1)]
        moves = [[1] + [0] * len(rest), [-1, *rest], [2, *rest]]
        check_walks(rule_of(field), [walk([x, *rest], move) for x in edges for move in moves])


@pytest.mark.parametrize("value", [2**63 - 1, 2**63, 2**64, 2**127, 2**128 - 1, 2**448])
def test_entries_at_the_ends_of_limbs(value):
    for sign in (1, -1):
        rule = rule_of({"x": [[f"{sign * value}", "1"], ["x", "1"]]})
        check_constants(rule, [walk([0], [1]), walk([1], [-3])])
        check_walks(rule_of(cmf.pfq(1, 1, fmpq(sign, value))), [walk([1, 2], [1, 2])])


def test_long_trajectories():
    rule = rule_of(cmf.pfq(2, 1, -1))
    check_walks(rule, [walk([1, 1, 2], [17, 20, 39]), walk([1, 1, 2], [30, 11, 11])])
    check_constants(rule_of(cmf.known("zeta3")), [walk([1, 1], [600, 400])])


def test_a_step_of_6f5():
    start = [fmpq(7, 8), fmpq(3, 4), fmpq(2, 3), 1, 1, fmpq(1, 2), *[fmpq(3, 2)] * 5]
    check_walks(rule_of(cmf.pfq(6, 5, 1)), [walk(start, [1, 0, -1, 1, 0, 0, 1, 0, 0, -1, 0])])


@pytest.mark.parametrize(
    ("field", "start", "move"), [("2F1_z1", [-1, 1, 3], [3, 3, 0]), ("pi", [-3, 0], [5, -2])]
)
def test_a_limit_that_depends_on_the_side_is_a_pole(field, start, move):
    steps = built(rule_of(cmf.known(field)), [walk(start, move)], constant=True)
    assert steps.table[0, TABLE["FIRST_POLE"]] == 0


def test_a_batch_that_outgrows_its_first_words():
    rule = rule_of(cmf.pfq(2, 1, -1))
    lines = [walk([1, 1, 2], [20, 30, 70]), walk([1, 1, 2], [1, 1, 2])]
    steps, expected = built(rule, lines * 40), [trajectory.step_along(rule, *x) for x in lines]
    assert len(steps.words) > cpu._LEAST_WORDS + cpu._FIRST_WORDS_PER_WALK * 80
    for k in range(80):
        assert entries_in(steps, k) in up_to_sign([*chain(*expected[k % 2].matrix)])


def states(steps):
    return steps.table[:, TABLE["STATE"]].tolist()


def test_walks_past_the_limits_are_left_to_python():
    rule, least = rule_of(cmf.known("zeta3")), -(2**63)
    tops = [[1, 1], [1, 1], [1, 1], [least, 1], [2**60, 1], [1, 1], [1, 1], [1, 1]]
    bottoms = [[1, 1], [0, 1], [1, 1], [1, 1], [1, 1], [2**31 - 1, 2**31], [1, 1], [1, 1]]
    moves = [[1, 1], [1, 1], [1000, 1], [1, 1], [1, 1], [1, 1], [least, least], [0, 0]]
    steps = field_steps.build(rule, (np.array(tops), np.array(bottoms)), np.array(moves))
    assert states(steps) == [TABLE["BUILT"], *[TABLE["UNFINISHED"]] * 6, TABLE["BUILT"]]
    for k in (0, 3, 4, 5, 7):
        start = [*map(fmpq, tops[k], bottoms[k])]
        check_step(steps.step(k), trajectory.step_along(rule, start, moves[k]))
    with pytest.raises(InputError, match="at most 1000 unit steps"):
        steps.step(2)
    huge = walk([10**30, 1], [1, 1])
    assert field_steps.one_step(rule, *huge) == trajectory.step_along(rule, *huge)


def test_a_long_unit_step_is_left_to_flint():
    rule = rule_of({"x": [["x^100 + 1", "1"], ["1", "0"]]})
    lines = [walk([1], [1]), walk([2**30], [2])]
    steps = built(rule, lines)
    assert states(steps) == [TABLE["BUILT"], TABLE["UNFINISHED"]]
    for k, line in enumerate(lines):
        check_step(steps.step(k), trajectory.step_along(rule, *line))


def test_a_multiple_of_the_prime_is_not_taken_for_a_wall():
    source = headers.read_source("cmf/field_steps/kernels/residues.hpp")
    prime = int(re.search(r"PRIME = (\w+);", source)[1], 0)
    rule = rule_of({"x": [["1", "0"], ["0", "1"]], "y": [[f"1 / (y + {prime})", "0"], ["0", "1"]]})
    steps = built(rule, [walk([1, 0], [0, 1])], constant=True)
    assert states(steps) == [TABLE["UNFINISHED"]]


def test_fields_without_code_are_left_to_python(monkeypatch):
    singular = rule_of({"x": [["x", "1"], ["x^2", "x"]]})
    large = rule_of(cmf.pfq(recording.MAX_SIZE + 1, 0, 2))
    wide = rule_of({"x": matrices.identity(unit_steps.MAX_ROWS + 1, 2)})
    assert states(built(wide, [walk([1], [1])])) == [TABLE["UNFINISHED"]]
    monkeypatch.setattr(unit_steps, "MAX_TERMS", 5)
    for rule in (singular, large, rule_of(cmf.known("zeta3"))):
        line = walk([1] * len(rule.axes), [1] + [0] * (len(rule.axes) - 1))
        steps = built(rule, [line])
        assert states(steps) == [TABLE["UNFINISHED"]]
        assert steps.step(0) == trajectory.step_along(rule, *line)


def test_the_shapes_of_a_batch():
    rule, none, three = rule_of(cmf.known("pi")), np.ones((0, 2), int), np.ones((1, 3), int)
    assert field_steps.build(rule, (none, none), none).table.shape == (0, TABLE["N_FIELDS"])
    with pytest.raises(InputError, match="2 coordinates"):
        field_steps.build(rule, (three, three), three)


def test_a_step_inside_a_pole_is_held_to_the_symbolic_one(monkeypatch):
    keys = {"start": (1, 1, 1, 2, 2), "trajectory": (0, 1, 1, 1, 1), "depth": 9}
    assert next(cmf.search("3F2_z1", **keys))["status"] != "pole"
    monkeypatch.setattr("modulon.cmf.field_steps.batch.step_along", lambda *_: Step.undefined(2))
    with pytest.raises(modulon.VerificationError, match="the symbolic step from"):
        next(cmf.search("3F2_z1", **keys))
