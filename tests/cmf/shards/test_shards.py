import json
import pickle
from fractions import Fraction
from itertools import permutations, product

import pytest
from hypothesis import given
from hypothesis import strategies as st
from shard_support import of_potential, with_hyperplanes, written_out
from support import shared_data

from modulon import cmf
from modulon.cmf.expressions.rational import number
from modulon.cmf.fields.field import rule_of
from modulon.cmf.shards import integer_points
from modulon.cmf.shards.hyperplanes import hyperplanes_of

LOG2 = cmf.pfq(2, 1, -1)


def patterns(field, points, shift):
    """The sides on which each point lies, as 1, -1 or 0 for each hyperplane."""
    hyperplanes = hyperplanes_of(rule_of(field), [*map(number, shift)])
    values = ([plane.value(point) for plane in hyperplanes] for point in points)
    return [tuple((x > 0) - (x < 0) for x in row) for row in values]


def listed(field, shift, **options):
    """The patterns of the shards, whose starts must be interior, in the lattice and all apart."""
    starts = [shard.start for shard in field.shards(shift, **options)]
    for start in starts:
        assert all((x - Fraction(s)).denominator == 1 for x, s in zip(start, shift, strict=True))
    found = patterns(field, starts, shift)
    assert all(map(all, found))
    assert len(set(found)) == len(found)
    return set(found)


def scanned(field, radius):
    box = product(range(-radius, radius + 1), repeat=len(field.axes))
    return set(filter(all, patterns(field, box, [0] * len(field.axes))))


def test_outside_counts_and_hyperplanes():
    for case in json.loads(shared_data("discovery/shards.json").read_text()):
        field, shift = cmf.pfq(**case["field"]), case["shift"]
        found = hyperplanes_of(rule_of(field), [*map(number, shift)])
        assert sorted(map(str, found)) == case["hyperplanes"]
        assert len(field.shards(shift)) == case["shards"]
        assert len(field.shards(shift, symmetric=True)) == case["up_to_symmetry"]


@pytest.mark.parametrize(("p", "z", "n_shards", "n_orbits"), [(2, -1, 18, 12), (3, 1, 490, 90)])
def test_known_counts(p, z, n_shards, n_orbits):
    for field in cmf.pfq(p, p - 1, z), written_out(cmf.pfq(p, p - 1, z)):
        assert len(listed(field, [0] * (2 * p - 1))) == n_shards
        assert len(listed(field, [0] * (2 * p - 1), symmetric=True)) == n_orbits


@given(
    st.sampled_from([(1, 1, 1), (2, 1, 1), (2, 1, -1), (3, 0, 1), (0, 2, 1), (2, 2, 1), (3, 2, 1)]),
    st.lists(st.sampled_from(["0", "1/2", "-1/2", "1/3", "5/3"]), min_size=5, max_size=5),
)
def test_orderings_agree_with_cutting(order, shift):
    field = cmf.pfq(*order)
    explicit, shift = written_out(field), shift[: len(field.axes)]
    assert listed(field, shift) == listed(explicit, shift)
    assert listed(field, shift, symmetric=True) == listed(explicit, shift, symmetric=True)


@pytest.mark.parametrize("shift", ["1/2 1/2 1/2 1/2 0", "1/3 1/3 1/3 0 0", "1/2 1/2 0 1/2 1/2"])
def test_the_sum_can_meet_a_lattice_of_fractions(shift):
    field, shift = cmf.pfq(3, 2, 1), shift.split()
    assert "x0 + x1 + x2" in repr(field.shards(shift)[0])
    assert listed(field, shift) == listed(written_out(field), shift)


@given(st.lists(st.tuples(*[st.integers(-2, 2)] * 2, st.integers(-4, 4)), min_size=1, max_size=4))
def test_any_lines_in_the_plane_against_a_scan(lines):
    field = with_hyperplanes("xy", *(((a, b), c) for a, b, c in lines))
    radius = max(abs(x) for shard in field.shards() for x in shard.start)
    assert listed(field, (0, 0)) == scanned(field, max(radius, 16))


@pytest.mark.parametrize(
    ("forms", "is_kept"),
    [
        ([((2, 1, 0), 0), ((0, 2, 1), 0), ((1, 0, 2), 0)], lambda s: (s[1] - s[0]) % 3 == 1),
        ([(normal, 1) for normal in permutations((1, -1, 0))], lambda s: True),
        ([((1, 0, 0), 0), ((0, 1, 0), 0), ((1, 1, 2), -6), ((0, 0, 1), 0)], lambda s: s[2] == 2),
    ],
)
def test_orbits_against_permuting_every_shard(forms, is_kept):
    field, group = with_hyperplanes("xyz", *forms), [*filter(is_kept, permutations(range(3)))]

    def orbit(shard):
        return frozenset(patterns(field, [[shard.start[k] for k in s] for s in group], (0, 0, 0)))

    assert listed(field, (0, 0, 0)) == scanned(field, 10)
    orbits = [*map(orbit, field.shards(symmetric=True))]
    assert len(orbits) == len(set(orbits))
    assert set(orbits) == {*map(orbit, field.shards())}


def test_lines_with_large_coefficients_take_little_work(monkeypatch):
    monkeypatch.setattr(integer_points, "MAX_INEQUALITIES", 20_000)
    lines = "(912371x - 438203y + 77041)(350377x + 801761y - 650011)(-714443x + 99991y)"
    field = of_potential("xy", lines)
    assert listed(field, (0, 0)) == scanned(field, 16)


def test_a_shard_of_one_far_point():
    shards = cmf.CMF({"x": [["(x - 10^30)(x - 10^30 - 2)(x - 10^30 - 3)"]]}).shards()
    assert [shard.start for shard in shards] == [(0,), (10**30 + 1,), (10**30 + 4,)]
    assert [shards[1].contains([t]) for t in (-1, 0, 1)] == [False, True, False]


def test_a_field_without_hyperplanes_is_one_shard():
    [shard] = of_potential("xy", "(x^2 + y^2 + 1)").shards(("1/2", 7))
    assert repr(shard) == "<Shard at (1/2, 0): the whole lattice>"
    assert shard.contains((-1, 5))


def test_a_shard_contains_the_trajectories_that_never_leave_it():
    for shard, trajectory in product(LOG2.shards(), product((-1, 0, 1, 2), repeat=3)):
        far = [x + 100 * t for x, t in zip(shard.start, trajectory, strict=True)]
        here, there = patterns(LOG2, [shard.start, far], (0, 0, 0))
        assert shard.contains(trajectory) == (here == there)
        assert shard.contains(dict(zip(LOG2.axes, trajectory, strict=True))) == (here == there)


@pytest.mark.parametrize("trajectory", [(1, 2), (1, 1, "1/2"), {"x0": 1}, "112", None])
def test_a_bad_trajectory_is_refused(trajectory):
    with pytest.raises(ValueError, match="trajectory"):
        LOG2.shards()[0].contains(trajectory)


def test_a_parameter_needs_a_value():
    with pytest.raises(ValueError, match="the parameter z needs a value"):
        cmf.pfq(3, 2).shards()


def test_walks_and_searches_take_a_start_as_it_is():
    [shard] = [s for s in LOG2.shards(("1/2", 0, "1/2")) if s.contains((1, 1, 2))]
    [row] = cmf.search(field=LOG2, start=shard.start, trajectory=(1, 1, 2), depth=50)
    assert row["delta"] == LOG2.delta(shard.start, (1, 1, 2), 50)


def test_shards_are_values():
    shards = LOG2.shards()
    assert set(LOG2.shards(symmetric=True)) < set(shards) == set(written_out(LOG2).shards())
    assert pickle.loads(pickle.dumps(shards)) == shards


@pytest.mark.parametrize(
    ("field", "symmetric", "advice"),
    [
        (cmf.pfq(6, 5, 1), False, "list them up to symmetry"),
        (cmf.pfq(20, 19, 1), True, "even up to symmetry"),
        (cmf.CMF({f"x{k}": [[f"x{k} + {k}"]] for k in range(21)}), True, "even up to symmetry"),
        (cmf.CMF({f"x{k}": [[f"x{k}"]] for k in range(21)}), False, "list them up to symmetry"),
    ],
)
def test_too_many_are_refused(field, symmetric, advice):
    with pytest.raises(ValueError, match=f"limit of 1,000,000 shards.*{advice}"):
        field.shards(symmetric=symmetric)


def test_orbits_are_listed_without_their_shards():
    assert len(cmf.pfq(30, 0, 1).shards(symmetric=True)) == 31


def test_the_command(cli):
    status, out, _ = cli("shards", "3F2_z1", "--symmetric")
    assert (status, len(out.splitlines())) == (0, 90)
    status, out, _ = cli("shards", "zeta3", "--shift", "0,1/2", "--trajectory", "-1,1", "--json")
    assert status == 0
    assert json.loads(out) == [{"start": ["-2", "1/2"], "inequalities": ["x + 1 < 0"]}]
    assert cli("shards", "zeta3", "--symmetric", "--trajectory", "1,1")[0] == 2
    status, _, err = cli("shards", "zeta3", "--shift", "1")
    assert (status, "needs a value for each of x, y" in err) == (1, True)
