import json

import pytest
import sympy
from support import shared_data

from modulon.cmf.expressions import grammar, typeset
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.sweep.inputs.formula_files import read_formulas
from modulon.errors import InputError


def close(ball, expected):
    return abs(sympy.Float(ball.str(60, radius=False), 60) / sympy.N(expected, 60) - 1) < 1e-55


@pytest.mark.parametrize(
    "text",
    [
        *(f"bessel{kind}({both})" for kind in "jyik" for both in ("0, 2", "-1/3, sqrt(2)")),
        *("besselj(3, -2)", "besselk(1, 999)", "bessely(20, 2999/3)"),
        *("Ei(-1)", "Ei(5/2)", "erf(1/2)", "erfc(30)"),
    ],
)
def test_values_are_sympys(text):
    assert close(Limit.of(text).ball(256), text)
    assert Limit.of(sympy.sympify(text)).ball(2048).rel_accuracy_bits() > 2000


def test_every_published_limit_can_be_stated():
    for row in json.loads(shared_data("discovery/formulas.json").read_text()):
        assert close(Limit.of(row["limit"]).ball(512), sympy.Float(row["value"], 60))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("besselj(2)", "an order and an argument"),
        ("besselj(0, 1, 2)", "unexpected ','"),
        ("erf(1, 2)", "unexpected ','"),
        ("besselj(1001, 1)", "above the limit of 1000"),
        ("besseli(0, 1001)", "above the limit of 1000"),
        ("Ei(-1001)", "above the limit of 1000"),
        ("besselj(x, 1)", "unknown name 'x'"),
        *((x, "not a finite real") for x in ("besselk(0, -1)", "besselj(1/2, -1)", "Ei(0)")),
        ("besselk(1/3*3, 999)", "not a finite real"),
    ],
)
def test_mistakes_are_named(text, cause):
    with pytest.raises(InputError, match=cause):
        Limit.of(text)


def test_a_decimal_order_counts_as_a_decimal():
    assert Limit.of("besselj(0.250, 1)").n_decimal_digits == 3


def test_a_bessel_function_is_typeset_with_a_subscript():
    assert typeset.latex("besselj(1/2, 2)") == r"J _{\frac{1}{2}}\left(2\right)"
    assert "<msub><mi>K</mi><mrow><mn>0</mn></mrow></msub>" in typeset.mathml("besselk(0, 1)")


@pytest.mark.parametrize(
    "text",
    [
        *("2π^2", "e^-1", "(2^3)^(1/2)", "2^3^(1/2)", "-(1 - ln(2))", "1/(2/catalan)"),
        *("1 - (2 - Pi)", "3 - -2*pi", "-2^2", "(-2)^2", "007", "2 besselj(1 + 1, 3/2)"),
    ],
)
def test_sympy_reads_a_constant_as_the_grammar_does(text):
    assert close(Limit.of(text).ball(256), typeset.sympy_text(grammar.parse(text)))


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize(("mark", "quotes"), [(",", '"'), (",", ""), (";", ""), ("\t", "")])
def test_a_comma_in_a_call_does_not_cut_a_table(tmp_path, header, mark, quotes):
    limit = "besseli(0, 2)/besseli(1, 2)"
    rows = [["a", "b", "limit"]] * header + [["n + 1", "1", quotes + limit + quotes]] * 2
    (path := tmp_path / "table.txt").write_text("".join(mark.join(row) + "\n" for row in rows))
    assert [(x.a, x.b, x.limit) for x in read_formulas(path)] == [("n + 1", "1", limit)] * 2
