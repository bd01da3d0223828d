"""The float pass: within its bounds of exact walks, and the same to the bit on every device."""

import json
import math
from contextlib import closing
from fractions import Fraction
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from rns_support import skip_on_an_emulated_gpu
from support import shared_data

from modulon import cmf, last_kernel
from modulon.bench import float_pass
from modulon.cmf.fields.field import rule_of
from modulon.cmf.fields.reading import Reading
from modulon.cmf.floats import double_word, engine, time_slices
from modulon.cmf.formulas import pcf
from modulon.cmf.sweep import filters
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.tape import recording
from modulon.cmf.tape.tape import AT_A_POLE, OUT_OF_RANGE, UNDECIDED, WALKING
from modulon.device import registry
from modulon.errors import InputError
from modulon.parallel.lazy_pool import LazyPool

FIELDS = {
    "zeta3": lambda: cmf.known("zeta3"),
    "pi": lambda: cmf.known("pi"),
    "explicit 3x3": lambda: cmf.known("hypergeometric_derived_3F2", z=-1),
    "1F2": lambda: cmf.pfq(1, 2, z=2),
    "3F1": lambda: cmf.pfq(3, 1, z="1/3"),
    "2F1": lambda: cmf.pfq(2, 1, z=-1),
    "3F2": lambda: cmf.pfq(3, 2, z=1),
    "6F5": lambda: cmf.pfq(6, 5, z=1),
}
TRANSPOSED = {"inverse_transpose": True, "initial_values": [[3, 1], [-1, 2]], "column": 0}
ZETA3 = {
    "field": "zeta3",
    "start": {"x": [1, -2, "1/2"], "y": [1, "1/3"]},
    "trajectory": {"each": range(-1, 3)},
    "depth": 24,
}
# d is there to overflow, so that a GPU compiles one family for all the tests.
FAMILY = {
    "family": {"a": "(a1 + d^40)*n + a0", "b": "b2*n^2/(n + c)"},
    "coefficients": {"a0": [1, "1/2"], "a1": range(3), "b2": [-1, 0, 2], "c": [0, 1, -3], "d": [0]},
    "depth": 24,
}


def with_a_pool(function, plan, batch, device):
    with closing(LazyPool(plan)) as pool:
        return function(pool, batch, device)


decisions_of, kept_by = partial(with_a_pool, filters.decisions), partial(with_a_pool, filters.kept)


@cache
def tape_of(name):
    field = FIELDS[name]()
    return recording.field_tape(rule_of(field), Reading.of(field.size, {}))


def walk(tape, pairs, depths, device="cpu", words=1):
    starts = [[*map(Fraction, start)] for start, _ in pairs]
    tops, bottoms = np.vectorize(Fraction.as_integer_ratio, [np.int64] * 2)(starts)
    each = np.array([range(len(pairs))] * 2, np.uint32)
    given = engine.Starts(tops, bottoms, np.array([along for _, along in pairs]), each)
    return engine.run(
        tape.in_two_words if words == 2 else tape, given, depths, registry.get(device)
    )


def near_singularities(n_axes, count, seed=0):
    """Small integers and halves: most such walks meet a pole or a singular step on some path."""
    rng = np.random.default_rng(seed)
    starts = rng.choice(["1", "1", "2", "2", "3", "0", "-1", "1/2", "3/2", "1/3"], (count, n_axes))
    return [*zip(starts.tolist(), rng.integers(-1, 3, (count, n_axes)).tolist(), strict=True)]


def assert_within_radius(reading, exact):
    if np.isfinite(reading).all():
        p, q, radius = map(Fraction, reading)
        assert abs(p - exact * q) <= radius * (1 + abs(exact))


def assert_as_exact(field, tape, pairs, depth, **reading):
    one, two = (walk(tape, pairs, [depth], words=words) for words in (1, 2))
    n_exact = n_tight = 0
    for k, pair in enumerate(pairs):
        try:
            exact = field.convergent(*pair, depth, **reading)
        except cmf.WalkError as error:
            assert error.status == "pole" or AT_A_POLE not in (one.statuses[k], two.statuses[k]), (
                pair
            )
            continue
        for found in one, two:
            assert found.statuses[k] in (WALKING, UNDECIDED), pair
            assert_within_radius(found.readings[0, k], exact)
        _, q, radius = two.readings[0, k]
        n_exact, n_tight = n_exact + 1, n_tight + (radius < 1e-12 * abs(q))
    assert n_exact >= len(pairs) / 5 and n_tight >= 0.7 * n_exact
    return one.statuses


def passes(convergent, depth, tolerance=1e-6, near=()):
    """The filter as the manual defines it."""
    try:
        *earlier, last = (convergent(k) for k in (3 * depth // 4, depth - 1, depth))
    except cmf.WalkError:
        return False
    allowed = Fraction(tolerance) * max(1, abs(last))
    is_near = not near or any(abs(last - Fraction(target)) <= allowed for target in near)
    return is_near and all(abs(value - last) <= allowed for value in earlier)


def around(value):
    return {"near": f"{float(value):.30f}", "tolerance": 1e-9}


PELL = {"c": 768398401, "d": 543339720}  # c^2 - 2 d^2 is 1, and 0 in doubles


@pytest.mark.parametrize(
    ("a", "b", "coefficients", "depth"),
    [
        pytest.param("n - c", "1", {"c": 300}, 1000, id="it settles, and then moves"),
        pytest.param("n - c", "1", {"c": 40}, 200, id="cancellation"),
        pytest.param("2n + (10^20 + 1)c - 10^20 d", "n^2", {"c": 1, "d": 1}, 40, id="constants"),
        pytest.param("2n + 10^15 (3c - d)", "n^2", {"c": "7/33", "d": "7/11"}, 40, id="starts"),
        pytest.param("2n + 1", "n^2 (c^2 - 2d^2)", PELL, 40, id="a numerator passes to 0"),
        pytest.param("2n + 1", "n^3/(n - 1 + c^2 - 2d^2)", PELL, 40, id="so does a denominator"),
        pytest.param("c^25 n", "c^50 n", {"c": "1/10000000"}, 60, id="underflow"),
    ],
)
@pytest.mark.parametrize("source", ["family", "formulas"])
def test_rounding_drops_no_formula(a, b, coefficients, depth, source, tmp_path, monkeypatch):
    monkeypatch.setattr(filters, "_SHORT_DEPTH", 0)  # so that floats go first
    keys = {"family": {"a": a, "b": b}, "coefficients": [coefficients], "depth": depth}
    [known] = cmf.search(**keys)
    if source == "formulas":
        (tmp_path / "formulas.json").write_text(json.dumps([{"a": known["a"], "b": known["b"]}]))
        keys = {"formulas": tmp_path / "formulas.json", "depth": depth}
    value = cmf.PCF(known["a"], known["b"]).convergent(depth)
    plans = [Plan.of(keys | {"filter": around(target)}) for target in (value, value + 1)]
    found = [kept_by(plan, range(1), registry.host()).tolist() for plan in plans]
    assert found == [[0], []]


@pytest.mark.parametrize(
    ("name", "start", "trajectory"),
    [
        ("3F2", "1/2 1/2 1 1/2 1/3", [-1, 1, -2, -1, 2]),
        (
            "6F5",
            "7/8 5/4 3/2 3/2 1 3/4 13/8 15/8 17/8 15/8 15/8",
            [1, -2, 1, 0, -2, -1, -2, -2, -2, 2, -2],
        ),
        ("6F5", "1 2/3 5/6 1 1/2 2/3 19/8 2 13/6 15/8 3/2", [-2, -1, 0, 0, 0, 1, 1, 2, -2, 0, 2]),
    ],
)
def test_a_walk_in_a_recessive_solution_is_decided_by_its_exact_value(name, start, trajectory):
    field, keys = FIELDS[name](), {"start": start.split(), "trajectory": trajectory, "depth": 200}
    value = field.convergent(start.split(), trajectory, 200)
    [known], [row] = cmf.search(field, **keys), cmf.search(field, **keys, filter=around(value))
    assert row == known
    [row] = cmf.search(field, **keys, filter=around(value + 1))
    assert row["status"] == "filtered" and "near no target" in row["message"]


@pytest.mark.parametrize(
    ("value", "near", "decision"),
    [("7/10", 1, filters.KEPT), ("7/10 - 1/10^15", 1, filters.FAR), ("19/30", "1/3", filters.KEPT)],
)
def test_the_tolerance_and_the_target_are_not_rounded_against_a_walk(value, near, decision):
    """The fraction is 0 + value/1 from depth 1 on. As doubles, 0.3 and 1/3 are too small."""
    keys = {"family": {"a": "c*n", "b": f"(2 - n)({value})"}, "coefficients": [[1]], "depth": 1}
    plan = Plan.of(keys | {"filter": {"near": near, "tolerance": 0.3, "depth": 8}})
    assert filters.float_decisions(plan, range(1), registry.host()) == [filters.DOUBTFUL]
    assert decisions_of(plan, range(1), registry.host()) == [decision]


@pytest.mark.parametrize("table", [{"near": "10^400"}, {"tolerance": 10**400}])
def test_a_filter_that_doubles_cannot_hold_is_refused(table):
    with pytest.raises(InputError, match=f"filter.{next(iter(table))} must be"):
        Plan.of(ZETA3 | {"filter": table})


SMALL = st.fractions(-40, 40, max_denominator=7) | st.integers(-3, 3)


@given(st.tuples(*[SMALL] * 5), st.integers(2, 150), st.sampled_from([1e-13, 1e-6, 1e-2]))
@settings(max_examples=60)
def test_a_family_is_filtered_as_in_exact_arithmetic(coefficients, depth, tolerance):
    a0, a1, b0, b2, c = coefficients
    assume(b0 or b2)
    formula = cmf.PCF(f"({a1})*n + ({a0})", f"(({b2})*n^2 + ({b0}))/(n + ({c}))")
    family = {"a": "a1*n + a0", "b": "(b2*n^2 + b0)/(n + c)"}
    keys = {"family": family, "coefficients": [[*map(str, coefficients)]], "depth": 1}
    plan = Plan.of(keys | {"filter": {"depth": depth, "tolerance": tolerance}})
    [decision] = decisions_of(plan, range(1), registry.host())
    step = pcf.prepare(formula).step
    if step.first_pole > 0:  # otherwise it may be passed on, to be named
        assert (decision == filters.KEPT) == passes(formula.convergent, depth, tolerance)
    if step.first_pole >= depth and passes(formula.convergent, depth, 1):
        for words in 1, 2:
            found = filters.estimates(plan, range(1), [depth], registry.host(), words)
            assert_within_radius(found.readings[0, 0], formula.convergent(depth))


@pytest.mark.parametrize(("name", "count"), [("2F1", 150), ("3F2", 80), ("6F5", 16)])
def test_a_field_is_filtered_as_in_exact_arithmetic(name, count):
    field, host = FIELDS[name](), registry.host()
    starts = float_pass._shifts() if name == "6F5" else {"each": [1, 2, "1/2", "1/3", "-7/2"]}
    keys = {"field": field, "start": starts, "trajectory": {"each": range(-2, 3)}, "depth": 1}
    plan = Plan.of(keys | {"sample": count, "filter": {"depth": 40, "tolerance": 1e-3}})
    expected = []
    for k in range(count):
        pair = [[*map(str, plan.space[k][0])], [*map(int, plan.space[k][1])]]
        expected.append(passes(partial(field.convergent, *pair), 40, 1e-3))
    told, found = (
        each(plan, range(count), host) for each in (filters.float_decisions, decisions_of)
    )
    assert np.mean(told == filters.DOUBTFUL) < 0.2 and 0 < sum(expected) < count
    for k, (passed, decision) in enumerate(zip(expected, found, strict=True)):
        if passed != (decision == filters.KEPT):
            assert not passed and plan.source.candidate(plan.space[k]).walk.step.first_pole == 0


@pytest.mark.parametrize("bits", [2, 30, 200])
def test_balls_of_any_precision_give_the_decision_of_integers(bits, monkeypatch):
    keys = {
        "family": {"a": "a1*n - a0", "b": "b0"},
        "depth": 150,
        "filter": {"near": 0, "tolerance": 0.1},
    }
    plan = Plan.of(keys | {"coefficients": {"a0": [0, 5, 40], "a1": [0, 1], "b0": [1, -1, -50]}})
    walks = [plan.source.candidate(plan.space[k]).walk for k in range(18)]
    found = []
    for first_bits in bits, 2**40:
        monkeypatch.setattr(filters, "_FIRST_BALL_BITS", first_bits)
        found.append([filters._decide_by_products(plan.filter, x, registry.host()) for x in walks])
    assert found[0] == found[1] and {*found[0]} == {filters.KEPT, filters.FAR, filters.UNSETTLED}


def test_a_second_word_tells_what_one_cannot():
    keys = {"field": FIELDS["6F5"](), "start": float_pass._shifts(), "depth": 300, "sample": 64}
    plan = Plan.of(keys | {"trajectory": {"each": range(-3, 4)}, "filter": {"near": "zeta(5)"}})
    one = plan.filter.decide(
        filters.estimates(plan, range(64), plan.filter.depths, registry.host())
    )
    both = filters.float_decisions(plan, range(64), registry.host())
    n_left_by_one, n_left_by_both = (np.count_nonzero(x == filters.DOUBTFUL) for x in (one, both))
    assert n_left_by_both <= 10 and n_left_by_one >= 2 * n_left_by_both


def test_a_radius_grows_with_the_depth_and_not_exponentially():
    """The walk of absolute values gains over a bit on this one at every step."""
    found = filters.estimate_alone(pcf.prepare(("2n + 1", "-n^2 + n/2")), [10**5], registry.host())
    apery = walk(tape_of("zeta3"), [((1, 1), (1, 1))], [10**5])
    for [[(_, q, radius)]] in found.readings, apery.readings:
        assert radius < 1e-5 * abs(q)


@pytest.mark.parametrize("name", [*FIELDS][:-1])
def test_walks_among_singularities_agree_with_exact_ones(name):
    field = FIELDS[name]()
    statuses = assert_as_exact(field, tape_of(name), near_singularities(len(field.axes), 60), 3)
    assert AT_A_POLE in statuses
    assert np.count_nonzero(statuses == UNDECIDED) <= 12


@pytest.mark.parametrize("name", ["zeta3", "2F1"])
@pytest.mark.parametrize("reading", [TRANSPOSED, {"projection": [[1, 2], [-3, 5]]}])
def test_other_readings(name, reading):
    field = FIELDS[name]()
    tape = recording.field_tape(rule_of(field), Reading.of(2, reading))
    assert_as_exact(field, tape, near_singularities(len(field.axes), 40), 3, **reading)


@pytest.mark.parametrize(
    ("name", "start", "trajectory", "status"),
    [
        ("2F1", (1, 1, 2), (1, 1, 2), WALKING),  # a pole on some paths only
        ("2F1", (-12, "1/2", "1/3"), (1, 1, 2), AT_A_POLE),
        ("3F2", (1, 1, 1, 2, 2), (0, 1, 1, 1, 1), UNDECIDED),  # a pole on every path
        ("2F1", (2**52, 1, 2), (1, 1, 2), OUT_OF_RANGE),
        ("2F1", (f"1/{2**31 - 1}", f"1/{2**31}", f"1/{2**31 + 1}"), (1, 1, 2), OUT_OF_RANGE),
        ("2F1", (1, 1, 2), (1, 1, 2**62), OUT_OF_RANGE),
    ],
)
def test_each_kind_of_pole_and_of_unfit_walk(name, start, trajectory, status):
    found = walk(tape_of(name), [(start, trajectory)], [400])
    [[value]] = found.values
    assert found.statuses == [status]
    if status == WALKING:
        assert value == pytest.approx(FIELDS[name]().convergent(start, trajectory, 400), rel=1e-11)
    else:
        assert math.isnan(value)


def test_aperys_limit(device):
    """The digits of zeta(3) are those of OEIS A002117."""
    limit = 1 / Fraction("1.202056903159594285399738161511449990764986") - 1
    [[reading]] = walk(tape_of("zeta3"), [((1, 1), (1, 1))], [20], device).readings
    assert reading[2] < 1e-10 * abs(reading[1])
    assert_within_radius(reading, limit)


def test_a_pole_that_cancels_in_n():
    """The first step is [[2, -2], [8, -10]], though it divides by x0 = 0. The second has a pole."""
    pairs = [((0, 1, 0), (1, 1, 2))]
    assert walk(tape_of("2F1"), pairs, [1]).values[0, 0] == pytest.approx(1 / 5, rel=1e-14)
    assert walk(tape_of("2F1"), pairs, [2]).statuses == [AT_A_POLE]


def test_a_converging_6f5_walk_keeps_its_digits():
    field, pair = FIELDS["6F5"](), ([2] * 6 + [4] * 5, [1] * 6 + [2] * 5)
    reading = {"inverse_transpose": True, "column": 0}
    tape = recording.field_tape(rule_of(field), Reading.of(5, reading))
    exact = float(field.convergent(*pair, 100, **reading))
    assert walk(tape, [pair], [100, 5000], words=2).values == pytest.approx(exact, rel=1e-14)


def test_poles_of_high_order_get_longer_series(fast_device, monkeypatch):
    pairs = [((2, 1), (-4, -4)), ((1, 1), (-2, -5))]
    for pair in pairs:
        with pytest.raises(cmf.WalkError, match="pole"):
            FIELDS["zeta3"]().convergent(*pair, 2)
    assert (walk(tape_of("zeta3"), pairs, [2], fast_device).statuses == AT_A_POLE).all()
    monkeypatch.setattr(engine, "_MANY_TERMS", engine._FEW_TERMS)
    assert (walk(tape_of("zeta3"), pairs, [2], fast_device).statuses == UNDECIDED).all()


def test_poles_of_high_order_may_cancel_in_longer_series(fast_device, monkeypatch):
    skip_on_an_emulated_gpu(fast_device)
    trajectories = [2, 3, 0, 0, -3, 1, 0, -2, 0, 2, 1], [-2, 3, -2, 0, -2, 2, 3, 0, -3, -2, -1]
    pairs = [([1] * 6 + [2] * 5, trajectory) for trajectory in trajectories]
    found = walk(tape_of("6F5"), pairs, [2], fast_device)
    assert found.statuses.tolist() == [WALKING, AT_A_POLE]
    assert found.values[0, 0] == pytest.approx(float(FIELDS["6F5"]().convergent(*pairs[0], 2)))
    monkeypatch.setattr(engine, "_MANY_TERMS", engine._FEW_TERMS)
    assert (walk(tape_of("6F5"), pairs, [2], fast_device).statuses == UNDECIDED).all()


def test_the_published_fields_have_tapes():
    for name, data in json.loads(shared_data("cmf/cmfs.json").read_text()).items():
        field = cmf.CMF(data["axes"], dict.fromkeys(data["parameters"], 3))
        tape = recording.field_tape(rule_of(field), Reading.of(field.size, {}))
        primes = [2, 3, 5, 7, 11, 13, 17][: len(field.axes)]
        pair = [f"{p + 1}/{p}" for p in primes], [(-1) ** p * (1 + p % 3) for p in primes]
        found, exact = walk(tape, [pair], [2]), field.convergent(*pair, 2)
        assert found.values[0, 0] == pytest.approx(exact, rel=1e-7), name
        assert_within_radius(found.readings[0, 0], exact)


def assert_same(found, expected, walks):
    """A NaN and an infinity both say nothing."""
    readings = found.readings, expected.readings[:, walks]
    np.testing.assert_array_equal(*(np.where(np.isfinite(x), x, np.nan) for x in readings))
    np.testing.assert_array_equal(found.statuses, expected.statuses[walks], strict=True)


@cache
def reference_walks(name, count, words):
    pairs = near_singularities(len(FIELDS[name]().axes), count)
    return pairs, walk(tape_of(name), pairs, [0, 2, 2, 3], "python", words)


@pytest.mark.parametrize("count", [1, 15, 17, 129])
def test_every_device_gives_the_references_bits(fast_device, count):
    pairs, expected = reference_walks("zeta3", 129, 1)
    found = walk(tape_of("zeta3"), pairs[:count], [0, 2, 2, 3], fast_device)
    assert last_kernel().startswith(
        "cmf_floats.advance" if fast_device == "cpu" else "cmf.floats.walk.advance"
    )
    assert_same(found, expected, slice(count))


@pytest.mark.parametrize("words", [1, 2])
def test_larger_matrices_give_the_references_bits_in_either_precision(fast_device, words):
    if words == 1:  # zeta3 has the arithmetic of one word, and two words have the matrices
        skip_on_an_emulated_gpu(fast_device)
    pairs, expected = reference_walks("1F2", 12, words)
    assert {WALKING, AT_A_POLE} <= {*expected.statuses}
    assert_same(walk(tape_of("1F2"), pairs, [0, 2, 2, 3], fast_device, words), expected, slice(12))


@pytest.mark.parametrize(("name", "words", "n_terms"), [("1F2", 2, 16), ("6F5", 1, 8)])
def test_deep_walks_are_the_same_however_they_are_cut(
    fast_device, name, words, n_terms, monkeypatch
):
    if name == "6F5":
        skip_on_an_emulated_gpu(fast_device)
    monkeypatch.setattr(engine, "_FEW_TERMS", n_terms)
    tape, depths = tape_of(name), [20, 59, 60]
    pairs = near_singularities(tape.layout.n_axes, 70)
    expected = walk(tape, pairs, depths, words=words)
    monkeypatch.setattr(engine, "_FIRST_STEPS", 1)
    monkeypatch.setattr(time_slices, "SECONDS", 1e-9)
    assert np.isfinite(expected.values[-1]).sum() >= 5
    found = walk(tape, pairs[::-1], depths, fast_device, words)
    assert_same(found, expected, slice(None, None, -1))


@pytest.mark.parametrize("seconds_a_pass", [1e-6, 1e-3])
@pytest.mark.parametrize(("n_walks", "n_steps"), [(1, 3000), (999, 30), (20_000, 3), (5, 0)])
def test_launches_are_short_on_any_device(monkeypatch, seconds_a_pass, n_walks, n_steps):
    """A device that runs 100 walks at once, and a clock that moves only while it does."""
    passes = np.sort(np.random.default_rng(0).integers(1, 20, n_walks).astype(np.uint16))
    times, steps = [], np.zeros(n_walks, int)

    monkeypatch.setattr(time_slices, "perf_counter", lambda: math.fsum(times))
    for some, taken, count in time_slices.TimeSlicer(100, n_walks).cut(passes, n_steps):
        assert (steps[some] == taken).all()
        steps[some] += count
        times.append(seconds_a_pass * count * int(passes[some].max()) * -(-len(steps[some]) // 100))
    assert (steps == n_steps).all()
    assert max(times) < 1.5 * time_slices.SECONDS
    assert len(times) < 20 + 4 * sum(times) / time_slices.SECONDS


def test_a_deep_walk_is_cut_by_the_time_that_it_takes(gpu, monkeypatch):
    """By this clock a step takes a millisecond."""
    steps, launch = [], type(registry.get(gpu)).launch

    def counted(self, program, name, *arguments, **keywords):
        steps.append(keywords["n_steps"])
        launch(self, program, name, *arguments, **keywords)

    monkeypatch.setattr(type(registry.get(gpu)), "launch", counted)
    monkeypatch.setattr(time_slices, "perf_counter", lambda: sum(steps) / 1000)
    assert walk(tape_of("zeta3"), [((1, 1), (1, 1))], [2000], gpu).statuses == [WALKING]
    assert sum(steps) == 2000 and steps[0] == 1 and 40 <= max(steps) <= 50


NUMBERS = st.floats(-1e100, 1e100).filter(lambda x: abs(x) > 1e-100)
REALS = st.builds(lambda x, share: (x, share * math.ulp(x)), NUMBERS, st.floats(-0.25, 0.25))


def exactly(real):
    return sum(map(Fraction, real))


@given(NUMBERS, st.floats(1, 2))
def test_the_references_product_rounds_once(a, b):
    assert double_word.fused(a, b, -(a * b)) == Fraction(a) * Fraction(b) - Fraction(a * b)


@given(REALS, REALS, REALS, st.booleans())
def test_arithmetic_in_two_words_is_as_accurate_as_the_bound_assumes(a, b, c, cancels):
    two, roundoff = double_word.Arithmetic(2), Fraction(1, 2**102)
    c = double_word.negated(two.times(a, b)) if cancels else c
    product = exactly(a) * exactly(b)
    assert abs(exactly(two.times(a, b)) - product) <= roundoff * abs(product)
    error = exactly(two.fused(a, b, c)) - product - exactly(c)
    assert abs(error) <= roundoff * (abs(product) + abs(exactly(c)))
    assert abs(exactly(two.inverse(a)) * exactly(a) - 1) <= 4 * roundoff


@given(REALS, st.sampled_from([(1, 53), (2, 102)]))
def test_inverse_roots_are_as_accurate_as_the_bound_assumes(x, precision):
    words, bits = precision
    x = abs(x[0]), x[1] * (words - 1)
    root = exactly(double_word.Arithmetic(words).inverse_root(x))
    assert abs(root**2 * exactly(x) - 1) <= Fraction(2 * 4, 2**bits)


@pytest.mark.parametrize(
    "formula", [("2n + 1", "n^2"), ("10^100*(n + 1)", "10^150*n"), ("3(n + 1)^30", "-n^60")]
)
@pytest.mark.parametrize("host", ["cpu", "python"])
def test_a_walk_by_its_own_step(host, formula):
    depths = [0, 5, 5, 100]
    values = filters.estimate_alone(pcf.prepare(formula), depths, registry.get(host)).values[:, 0]
    exact = [float(cmf.PCF(*formula).convergent(depth)) for depth in depths]
    assert values == pytest.approx(exact, rel=1e-11)


def test_a_walk_that_overflows_is_decided_in_integers(device):
    """Both fractions are within 10^-300 of 0."""
    rows = [{"a0": 0, "a1": 0, "b2": x, "c": 1, "d": x} for x in (0, 10**9)]
    keys = FAMILY | {"coefficients": rows, "depth": 8}
    for near, kept in (0, [0, 1]), (1, []):
        plan, where = Plan.of(keys | {"filter": {"near": near}}), registry.get(device)
        assert filters.float_decisions(plan, range(2), where)[1] == filters.DOUBTFUL
        assert kept_by(plan, range(2), where).tolist() == kept


@pytest.mark.parametrize("keys", [ZETA3, FAMILY], ids=["field", "family"])
def test_decisions_are_the_same_on_any_device_and_in_any_pieces(device, keys, monkeypatch):
    plan = Plan.of(keys | {"filter": {"tolerance": 1e-4, "near": ["1/zeta(3) - 1", 1]}})
    batch = range(plan.space.count)
    expected = decisions_of(plan, batch, registry.get("cpu"))
    assert {filters.KEPT, *filters.REASONS} >= {*expected} and len({*expected}) >= 3
    for name in ("cpu", "gpu"):
        monkeypatch.setattr(f"modulon.cmf.sweep.backends.{name}._FLOAT_PASS_BYTES", 2000)
    assert np.array_equal(decisions_of(plan, batch[5:], registry.get(device)), expected[5:])
    kept = kept_by(plan, batch[5:], registry.get(device))
    assert kept.tolist() == [k for k in batch[5:] if expected[k] == filters.KEPT]


@pytest.mark.parametrize("n_starts", [3, 10**10])
def test_grids_samples_and_lists_of_pairs_walk_alike(n_starts):
    keys = ZETA3 | {"start": {"each": range(1, n_starts)}, "filter": True}
    cpu = registry.get("cpu")
    for change in {"sample": 40}, {"start": keys["start"] | {"sample": 3}}:
        plan = Plan.of(keys | change)
        pairs = [[[*map(str, point)] for point in plan.space[k]] for k in range(5, 40)]
        listed = Plan.of({"field": "zeta3", "pairs": pairs})
        found = filters.estimates(plan, range(5, 40), [9], cpu).values
        assert np.isfinite(found).sum() > 10
        np.testing.assert_array_equal(found, filters.estimates(listed, range(35), [9], cpu).values)


def test_bad_rows_pass_the_filter_to_be_named(tmp_path):
    (tmp_path / "points.csv").write_text("x,y\n1,1\n1,oops\n")
    keys = dict.fromkeys(["start", "trajectory"], tmp_path / "points.csv")
    rows = cmf.search("zeta3", **keys, depth=20, filter={"near": 100})
    assert [row["status"] for row in rows] == ["filtered", "error", "error", "error"]


@pytest.mark.parametrize("keys", [ZETA3, FAMILY], ids=["field", "family"])
def test_no_walk_that_settles_is_dropped(keys):
    exact, filtered = cmf.search(**keys), cmf.search(**keys, filter={"tolerance": 1e-3})
    n_settled = 0
    for known, row in zip(exact, filtered, strict=True):
        if known["status"] == "ok" and known["convergence_rate"] > 0.7:
            assert row == known
            n_settled += 1
        elif row != known:
            assert row["status"] == "filtered"
            assert "pole" not in row["message"] or known["status"] == "pole"
    assert n_settled > 5


@pytest.mark.parametrize(
    "change",
    [
        {"start": [[1, 1 + Fraction(1, 10**30)]]},
        {"field": {"x": [[0, "-x^6"], [1, "34x^3 + 51x^2 + 27x + 5"]], "y": [[0, 0], [0, 0]]}},
    ],
    ids=["long fractions", "a matrix with no inverse"],
)
def test_walks_that_no_tape_takes_are_filtered_one_by_one(fast_device, change):
    keys = {"field": "zeta3", "start": [1, 1], "trajectory": [1, 0], "depth": 40} | change
    for near, status in ([], "ok"), ([100], "filtered"):
        [row] = cmf.search(**keys, filter={"near": near, "tolerance": 1e-2}, device=fast_device)
        assert row["status"] == status


def test_a_tape_too_long_to_compile_stays_on_the_host(gpu, monkeypatch):
    plan = Plan.of(ZETA3 | {"filter": True})
    monkeypatch.setattr("modulon.cmf.sweep.backends.gpu._LEAST_TWO_WORD_OPERATIONS", 0)
    expected = filters.float_decisions(plan, range(20), registry.get(gpu))
    assert f" on {gpu}" in last_kernel()
    monkeypatch.setattr("modulon.cmf.floats.backends.gpu._MAX_LINES", 10)
    assert np.array_equal(filters.float_decisions(plan, range(20), registry.get(gpu)), expected)
    assert " on cpu" in last_kernel()


def test_the_cores_take_the_few_walks_that_a_gpu_keeps(gpu):
    keys = ZETA3 | {"start": {"each": range(1, 21)}, "trajectory": [1, 1], "top": 3}
    keys["filter"] = {"near": "1/zeta(3) - 1", "tolerance": 1e-12}
    [row] = cmf.search(**keys, device=gpu)
    assert row["start"] == {"x": "1", "y": "1"}
    assert [row] == list(cmf.search(**keys, device="cpu"))
