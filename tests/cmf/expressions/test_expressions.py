import math
import time
from fractions import Fraction

import mpmath
import pytest
import sympy
from hypothesis import given
from hypothesis import strategies as st

from modulon import cmf
from modulon.cmf.expressions import rational
from modulon.cmf.expressions.constants import Limit


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("n^2", "n**2"),
        ("2n + 1", "2*n + 1"),
        ("\N{MINUS SIGN}n\N{SUPERSCRIPT TWO}", "-n**2"),
        ("3\N{MULTIPLICATION SIGN}n", "3*n"),
        ("(n+1)(n+2)", "n**2 + 3*n + 2"),
        ("2n^2", "2*n**2"),
        ("-2^2", "-4"),
        ("2^3^2", "512"),
        ("2^-1*n", "1/2*n"),
        ("n - -1", "n + 1"),
        ("1/2/2", "1/4"),
        ("0.25n", "1/4*n"),
        ("(n^2 - 1)/(n - 1)", "n + 1"),
        ("n + 2*n - 3*n", "0"),
        ("1\N{NO-BREAK SPACE}+ n", "n + 1"),
    ],
)
def test_formulas_read_as_written_on_paper(text, meaning):
    assert cmf.PCF(text, 1).a == meaning


@given(st.lists(st.tuples(st.integers(-(10**30), 10**30), st.integers(0, 6)), min_size=1))
def test_printed_polynomials_read_as_the_grammar_reads_them(terms):
    text = " + ".join(f"{c}*n**{k}" for c, k in terms).replace("+ -", "- ")
    assert rational.function(text, rational.LINE) == rational.function(f"({text})", rational.LINE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("9**9**9", "exponent"),
        ("(9**9999)**9999", "bits"),
        ("n**1001", "degree"),
        ("(n**999)*(n**999)", "degree"),
        ("(10**9000*n + 1)**100", "MiB"),
        ("(" * 200 + "n" + ")" * 200, "nested"),
        ("n+" * 600_000 + "n", "characters"),
        ("__import__('os').getcwd()", "cannot read"),
        ("n.real", "unexpected"),
        ("m + 1", "unknown name 'm'"),
        ("sqrt(n)", "not a rational function"),
        ("n**(1/2)", "whole number"),
        ("2**n", "whole number"),
        ("1/(n - n)", "divides by zero"),
        ("0**-1", "divides by zero"),
        ("1/2n", "ambiguous"),
        ("1.5E+20", "rounded"),
        ("(n + 1", "not closed"),
        ("", "empty"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_formulas_are_refused_at_once(text, cause):
    started = time.process_time()
    with pytest.raises(ValueError, match=cause):
        cmf.PCF(text, 1)
    assert time.process_time() - started < 5


@given(st.text("n0129+-*/^(). e", max_size=14))
def test_any_text_is_read_or_refused(text):
    [result] = cmf.deltas([(text, "n")], 3, limit=[text])
    assert (result.status == "ok") == (result.delta is not None)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("6/zeta(3)", 6 / 1.2020569031595942),
        ("exp(1/2)", math.exp(0.5)),
        ("sqrt(2) + log(3)", math.sqrt(2) + math.log(3)),
        ("1/tan(1)", 1 / math.tan(1)),
        ("2pi - E", 2 * math.pi - math.e),
        ("Catalan", 0.915965594177219),
        ("\N{GREEK SMALL LETTER PI}^2/6", math.pi**2 / 6),
        (sympy.zeta(3) / sympy.pi, 1.2020569031595942 / math.pi),
    ],
)
def test_limits_have_as_many_digits_as_are_asked_for(text, value):
    ball = Limit.of(text).ball(5000)
    assert float(ball) == pytest.approx(value, rel=1e-14)
    assert ball.rel_accuracy_bits() > 4950


@pytest.mark.parametrize(
    "text", ["9**9**9", "1/0", "log(-1)", "zeta(1)", "exp(exp(exp(9)))", "gamma(10**9)", "x"]
)
def test_bad_limits_are_refused(text):
    with pytest.raises(ValueError, match="cannot use the constant"):
        Limit.of(text)


def test_an_mpmath_number_is_a_decimal_limit():
    with mpmath.workdps(400):
        limit = 6 / mpmath.zeta(3)
    apery = cmf.PCF("34n^3 + 51n^2 + 27n + 5", "-n^6")
    assert apery.delta(100, limit) == pytest.approx(0.121799, abs=1e-6)


def test_numbers():
    for given_as in ("-1/2", "-1_2", "-0.5", -0.5, Fraction(-1, 2), sympy.Rational(-1, 2)):
        assert str(rational.number(given_as)) == "-1/2"
    for rounded in (1 / 3, "0.333333333"):
        with pytest.raises(ValueError, match="looks rounded"):
            rational.number(rounded)
