"""Names from digits on demand: of formulas, with several constants, and with a user's own."""

import csv
import json
import random

import pytest
import sympy
from flint import arb, ctx
from hypothesis import given, settings
from hypothesis import strategies as st
from support import shared_data

from modulon import cmf
from modulon.bench.discovery import names as benchmark
from modulon.bench.measure import Settings
from modulon.cmf.digits.limit import LimitOf
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.formulas.pcf import walk_of
from modulon.cmf.naming import constant_lists, names
from modulon.errors import InputError, InputTypeError

ZETA_3 = "1.202056903159594285399738161511449990764986292340498881792271555"


def published():
    return json.loads(shared_data("discovery/formulas.json").read_text())


def agree(first, second):
    with ctx.workprec(3000):
        return abs(Limit.of(first).ball(3000) - Limit.of(second).ball(3000)) < 1e-300


def quick(text, constants=None):
    return names.name_of(Limit.of(text).ball, names.chosen_constants(constants), is_quick=True)


def of_formula(a, b, first=None, **options):
    return names.name_of_limit(LimitOf(walk_of(cmf.PCF(a, b, first))), None, **options)


@pytest.mark.parametrize(
    "text",
    [
        *("0", "-7", "22/7", "(sqrt(5) + 1)/2", "1 - sqrt(2)", "4/pi", "-4/pi", "6/zeta(3)"),
        *("1/(1 - log(2))", "1/(log(2) - 1)", "1/Catalan - 1", "2 - 1/pi", "E/(E - 2)"),
        *("-pi**2/6", "(9 - 8*zeta(3))/(8*zeta(3) - 8)", "1/(pi*sqrt(3))", "2*pi*sqrt(3)/9"),
        *("1/tan(1)", "pi**5", "6/(8*Catalan - pi*acosh(2))", "(6*zeta(3) + pi**2)/6"),
        *("9/(3*log(2) + pi*sqrt(3)) + 2", "log(2)/pi", "(pi + E)/(E - pi)"),
        *("81*sqrt(3)/(4*pi**3)", "(pi + sqrt(3))/pi**2", "(sqrt(3) + log(2))/acosh(2)"),
    ],
)
def test_a_name_is_written_as_a_person_would(text):
    assert cmf.identify(text) == quick(text).text == text


def test_a_name_keeps_its_integers():
    assert quick("1/Catalan - 1") == ("1/Catalan - 1", None, ("Catalan",), (1, -1), (0, 1))
    assert quick("1/Catalan - 1").fraction == "(1 - Catalan)/Catalan"
    assert quick("(1 + sqrt(3))/pi**2")[2:] == (("sqrt(3)", "pi**2"), (1, 1, 0), (0, 0, 1))
    assert quick("-3/4")[1:] == ("rational", (), (-3,), (4,))
    assert quick("sqrt(8)/3")[1:] == ("quadratic", ("sqrt(2)",), (0, 2), (3, 0))


@settings(max_examples=12)
@given(st.data())
def test_sympy_reads_a_quotient_of_combinations_as_the_same_number(data):
    constants = st.sampled_from(["1", *constant_lists.COMBINED])
    terms = st.dictionaries(constants, st.integers(-25, 25).filter(bool), min_size=1, max_size=4)
    top, bottom = (" + ".join(f"{k}*{c}" for c, k in data.draw(terms).items()) for _ in range(2))
    text = f"({top})/({bottom})"
    name = quick(text)
    for written in (name.text, name.fraction):
        assert abs(sympy.N(written, 60) - sympy.N(text, 60)) < 1e-40


def test_published_formulas_are_named():
    for row in published():
        if row["needs"] != "special function" and row["convergence"] != "power":
            assert agree(cmf.PCF(row).identify(), row["limit"])


def test_a_quick_attempt_names_published_formulas_of_modest_size():
    for row in published():
        if row["needs"] in ("one constant", "several constants"):
            assert agree(of_formula(row["a"], row["b"], is_quick=True).text, row["limit"])


def test_a_sample_of_the_formulas_for_pi_is_named():
    with shared_data("cmf/pcfs.csv").open() as file:
        for row in [*csv.DictReader(file)][3:149:12]:
            assert agree(cmf.PCF(row).identify(), row["limit"])


def test_digits_rise_for_large_coefficients():
    formula = "3n^2 + 83n + 41", "-2n^2(n + 40)(n + 3)"
    name = of_formula(*formula)
    assert name.constants == ("Catalan",)
    assert cmf.PCF(*formula).measure(400, limit=name.text).status == "ok"
    assert of_formula(*formula, is_quick=True) is None
    huge = "3n^2 + 323n + 161", "-2n^3(n + 160)"  # its coefficients have over 130 digits
    assert cmf.PCF(*huge).measure(1000, limit=of_formula(*huge).text).status == "ok"
    large = f"{7**40}/({3**50}*zeta(3) - {5**30}*zeta(5) + pi**4 + 1)"
    assert agree(cmf.identify(large), large)


@pytest.mark.parametrize(
    ("limit", "constants"),
    [
        ("-exp(-1)/Ei(-1)", ["exp(1)*Ei(-1)"]),
        ("-exp(-1)/Ei(-1)", ["e", "Ei(-1)"]),
        ("sqrt(2/(E*pi))/erfc(1/sqrt(2))", ["sqrt(pi*E/2)*erfc(1/sqrt(2))"]),
        ("3 + gamma(1/4)**2*sqrt(2)/pi**(3/2)", ["gamma(1/4)", "pi", "sqrt(2)"]),
        ("besselj(0, 2)/besselj(1, 2) - 1", ["besselj(0, 2)", "besselj(1, 2)"]),
        ("zeta(2) + log(2)", ["zeta(2)", "π²", "3/4", "ln(2)", "ln(2)", "2ln(2) + 1"]),
        ("1/(log(6) + 1)", [f"log({k})" for k in range(1, 50)]),
        ("2/(1 + 2*(1 - pi)**2)", ["(1 - Pi)^2"]),
        ("5/(3 - 2*pi/7)", ["-2pi/07"]),
        ("pi + E", [sympy.pi, "1.2020569031595942854", sympy.E, 1.5]),
    ],
)
def test_a_users_constants(limit, constants):
    name = cmf.identify(limit, constants)
    assert abs(sympy.N(name, 60) - sympy.N(limit, 60)) < 1e-50


@pytest.mark.parametrize(
    ("name", "constants"),
    [("pi**(5/2) + 1", ["pi", "pi^2"]), ("sqrt(pi)/E + 2", ["E", "pi"]), ("3/E", ["Pi*e", "π"])],
)
def test_a_users_constant_is_written_once_in_a_product(name, constants):
    assert cmf.identify(name, constants) == name


def test_a_decimal_constant_is_trusted_to_its_digits():
    assert cmf.PCF("34n^3 + 51n^2 + 27n + 5", "-n^6").identify([ZETA_3]) == f"6/{ZETA_3}"
    assert cmf.identify("pi - zeta(3)", ["pi", ZETA_3]) == f"pi - {ZETA_3}"
    assert cmf.identify("6/zeta(3) + 10**-55", [ZETA_3]) is None
    assert cmf.identify("6/zeta(3)", [ZETA_3[:8]]) is None


def test_a_dependent_list_is_reduced_to_its_first_members():
    given = names.chosen_constants(["2", "zeta(2)", "log(4)", "pi^2", "log(2) + 1", "E"])
    [combined] = constant_lists.prepared(given).combined
    assert [constant.text for constant in combined] == ["zeta(2)", "log(4)", "E"]


def test_the_default_constants_are_independent():
    given = names.chosen_constants(constant_lists.COMBINED)
    assert constant_lists.prepared(given).combined == (given,)


@pytest.mark.parametrize("constants", ["pi", 3, {"pi": 1}, [None], ["x"], ["sqrt(-1)"]])
def test_bad_constants_are_refused(constants):
    with pytest.raises((InputError, InputTypeError)):
        cmf.identify("1.5", constants)


@pytest.mark.parametrize(
    "value",
    [
        0.7390851332151607,
        "0.7390851332151607" + "0" * 80,
        "0.739085" + "0" * 80,
        f"{0.7390851332151607:.100f}",
        *(0.5, 1e-300, 1e300, "exp(10000)", "1." + "0" * 60 + "37"),
        *(str(sympy.N(f"{k}*pi**pi**2", n)) for k in (1, 10**10) for n in (16, 40, 100)),
        *("4/pi + 10**-3000", "1/(zeta(3) + pi) + exp(-2000)"),
        str(sympy.N(sympy.pi, 3000)) + "1" * 20,
    ],
    ids=lambda value: str(value)[:24],
)
def test_no_name_is_invented(value):
    assert cmf.identify(value) is None


def test_short_fractions_are_named_from_their_zeros():
    assert cmf.identify("0.03125" + "0" * 30) == "1/32"
    assert cmf.identify("123456789/1024") == "123456789/1024"


@pytest.mark.parametrize("is_quick", [False, True])
@pytest.mark.parametrize(
    "formula",
    [
        ("10^100*n + 1", "1"),
        ("10^2000*n + 1", "1"),
        ("2n + 1", "n^2", "1 + 1/10^2000"),
        ("n - 300", "1"),
        ("2n + 1", "10^6"),  # 1000 coth(1000)
        ("2n + 1", "2*10^6"),
        ("2n + 1", "10^12"),
        ("n + 3001", "-3000n"),  # 3000/(1 - exp(-3000))
        ("(n + 1)^10 + 300^10", "-300^10 n^10"),
        ("4n + 2", "5000^2 - n^2"),  # it ends, at 5000 (3^5000 + 1)/(3^5000 - 1)
    ],
)
def test_a_formula_that_nearly_has_a_name_gets_none(formula, is_quick):
    assert of_formula(*formula, is_quick=is_quick) is None


@pytest.mark.parametrize(
    ("a", "b", "name"),
    [
        ("2n + 301", "1 - n(n + 300)", "sqrt(22501) + 150"),
        ("2n + 10^6 + 3", "-(n + 10^6)(n + 2)", "1000000"),
        ("(2n + 1)(n + 10^6)", "n^2(n + 10^6)(n + 10^6 - 1)", "4000000/pi"),
    ],
)
def test_a_large_scale_does_not_hide_a_true_name(a, b, name):
    assert cmf.PCF(a, b).identify() == name


@pytest.mark.parametrize("named", ["0", "1/3", "sqrt(2)", "4/pi", "pi + E", "E/(pi + 1)"])
@pytest.mark.parametrize("places", [20, 100, 200])
def test_a_quick_attempt_refuses_near_misses(named, places):
    assert quick(f"{named} + EulerGamma/10**{places}") is None


def test_unnamed_formulas_stay_unnamed():
    for row in json.loads(shared_data("discovery/unnamed.json").read_text()):
        assert cmf.identify(row["value"]) is None
        assert of_formula(row["a"], row["b"], is_quick=True) is None


def test_only_a_narrow_ball_is_zero():
    assert names.name_of(lambda bits: arb(0, 2.0**-100), None) is None
    assert names.name_of(lambda bits: arb(0, 2.0**-200), None)[:2] == ("0", "rational")
    assert names.name_of(lambda bits: arb("nan"), None) is None


def test_wide_balls_get_no_name_in_a_search():
    draw = random.Random(5)
    for bits in range(8, 440, 8):
        ball = arb((draw.getrandbits(450), -448), (1, -bits))
        assert names.name_of(lambda _, ball=ball: ball, None, is_quick=True) is None


def test_the_command(cli):
    assert cli("identify", "8n", "(2n - 1)^4") == (0, "1/Catalan - 1\n", "")
    assert cli("identify", "34n^3 + 51n^2 + 27n + 5", "-n^6")[1] == "6/zeta(3)\n"
    assert cli("identify", "2", "(2n - 1)^2", "--first", "1")[1] == "4/pi\n"
    assert cli("identify", "-" + ZETA_3)[1] == "-zeta(3)\n"
    assert cli("identify", ZETA_3, "--constant", "pi")[:2] == (0, "no name was found\n")
    constants = "--constant", "besseli(0, 2)", "--constant", "besseli(1, 2)"
    found = json.loads(cli("identify", "n + 1", "1", *constants, "--json")[1])
    assert found["name"] == "besseli(0, 2)/besseli(1, 2)"
    assert (found["numerator"], found["denominator"]) == ([0, 1, 0], [0, 0, 1])
    assert json.loads(cli("identify", "0.5", "--json")[1]) == dict.fromkeys(found)


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [(["2n + 1"], 2, "both A and B"), (["1.5", "--constant", "x"], 1, "unknown name")],
)
def test_the_command_names_a_mistake(cli, arguments, status, cause):
    found, output, errors = cli("identify", *arguments)
    assert (found, output, cause in errors) == (status, "", True)


def test_the_benchmark_runs():
    assert [row.unit for row in benchmark.rows(None, Settings(quick=True))] == ["s", "ms"]
