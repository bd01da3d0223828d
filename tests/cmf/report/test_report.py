import json
from html.parser import HTMLParser

import pytest
from support import ROOT

from modulon import cmf
from modulon.cmf.equivalences.catalogue import Catalogue
from modulon.cmf.report.entries import entries_of
from modulon.cmf.report.equations import Equation
from modulon.cmf.report.summary import read_summary


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def report(cli, tmp_path):
    def run(results, warnings=0):
        status, _, err = cli("report", results, "-o", tmp_path / "page.html")
        assert (status, err.count("\n")) == (0, warnings)
        page = Page(tmp_path / "page.html")
        assert not {"script", "link", "img"} & {*page.tags}
        assert not {"src", "href", "onerror"} & page.attributes
        return page

    return run


@pytest.mark.parametrize(("name", "n_curves"), [("out.jsonl", 12), ("out.csv", 0)])
def test_a_sweep_of_a_field(cli, report, tmp_path, name, n_curves):
    _, out, _ = cli("search", ROOT / "examples/zeta3.toml", "--depth", 60, "-o", tmp_path / name)
    page = report(tmp_path / name)
    assert (page.tags.count("rect"), page.tags.count("polyline")) == (16, n_curves)
    assert "48 walks: 45 ok, 3 rational" in page.text
    assert ("are not grouped" in page.text) == (not n_curves)
    assert out.split()[-1] in page.text  # the best delta
    assert "mfrac" in page.tags
    assert "\N{GREEK SMALL LETTER ZETA}" in page.text


def test_a_curve_ends_at_the_delta_of_its_row(cli, report, tmp_path):
    (tmp_path / "s.toml").write_text(
        'field = "4F3_z1"\nstart = [2, 2, 2, 2, 4, 4, 4]\ntrajectory = [1, 1, 1, 1, 2, 2, 2]\n'
        'inverse_transpose = true\ncolumn = 0\ntarget = "zeta(3)"\ndepth = 100'
    )
    [row] = json.loads(cli("search", tmp_path / "s.toml", "-o", tmp_path / "o.jsonl", "--json")[1])
    text = report(tmp_path / "o.jsonl").text.replace("\N{MINUS SIGN}", "-")
    assert f"depth 100, delta {row['delta']:.7g}" in text


def test_text_stays_text(cli, report, tmp_path):
    markup = "<script>alert(1)</script><img src=x onerror=y>"
    (tmp_path / "<b>.csv").write_text(f"name,a,b\n{markup},1,1\nx,{markup},1\n")
    cli("delta", tmp_path / "<b>.csv", "--depth", 100, "-o", tmp_path / "out.jsonl")
    edited = dict.fromkeys(("a", "b", "limit", "value", "kind"), markup)
    edited |= {"status": "ok", "delta": 2, "start": {markup: markup}, "trajectory": {markup: 1}}
    with (tmp_path / "out.jsonl").open("a") as file:
        print(json.dumps(edited), file=file)
    text = report(tmp_path / "out.jsonl").text
    assert markup in text
    assert "Sweep of <b>.csv" in text
    assert "quadratic" in text
    assert "Input line 3" in text


def test_every_line_that_is_left_out_is_counted(cli, tmp_path):
    (tmp_path / "out.jsonl").write_text('{"status": "pole"}\n' + '{"status": "ok"}\n' * 25)
    status, _, errors = cli("report", tmp_path / "out.jsonl")
    assert status == 0 and "25 in all, from line 2" in errors
    assert "And 5 more." in (tmp_path / "out.html").read_text()


def test_no_delta_and_a_torn_line(report, tmp_path):
    (tmp_path / "out.jsonl").write_text('{"status": "pole", "delta": null}\n{"status": "ok", "del')
    text = report(tmp_path / "out.jsonl", warnings=1).text
    assert "No walk has a delta" in text
    assert "Line 2 of the results was passed over" in text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"format": "modulon-walks", "version": 4}\n', "version 4"),
        ("a,b\n1,1\n", "expected the output of modulon"),
        ("", "holds no rows"),
    ],
)
def test_other_files_are_refused(cli, tmp_path, content, cause):
    (tmp_path / "out.jsonl").write_text(content)
    status, _, err = cli("report", tmp_path / "out.jsonl")
    assert status == 1
    assert cause in err
    assert not (tmp_path / "out.html").exists()


FAMILY = """
family = { a = "u*(6n + 3) + v", b = "-u^2*n^2" }
coefficients = { u = [1, 2], v = [0, 1] }
depth = 100
"""


@pytest.mark.parametrize("flags", [[], ["--distinct"]])
@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
def test_each_class_has_one_entry(cli, report, tmp_path, name, flags):
    (tmp_path / "s.toml").write_text(FAMILY)
    cli("search", tmp_path / "s.toml", "-o", tmp_path / name, *flags)
    page = report(tmp_path / name)
    assert page.tags.count("section") == page.text.count(r"\qquad a_n") == 3
    assert (page.text.count("equivalent to"), page.text.count("not in the catalogue")) == (1, 2)
    assert r"\left(2\right)} = 3 - \cfrac{1}{9 - \cfrac{4}{15 + \ddots}}" in page.text
    assert "limiting delta0.27" in page.text
    assert "walks in the class2" in page.text

    (tmp_path / "mine.csv").write_text("a,b,name\n6n + 4,-n^2,<mine>\n")
    cli("report", tmp_path / name, "--catalogue", tmp_path / "mine.csv")
    assert "equivalent to <mine>" in Page(tmp_path / "out.html").text


def test_a_walk_of_a_field_is_shown_as_its_fraction(cli, report, tmp_path):
    search = 'field = "zeta3"\nstart = [1, 1]\ntrajectory = [[1, 1], [1, 1], [0, 0]]\ndepth = 50'
    (tmp_path / "s.toml").write_text(search)
    cli("search", tmp_path / "s.toml", "-o", tmp_path / "out.jsonl")
    page = report(tmp_path / "out.jsonl")
    assert page.tags.count("section") == 1
    assert r"\frac{6}{\zeta \left(3\right)} = 5 - \cfrac{1}{117 - \cfrac{64}{535" in page.text
    assert "equivalent to Ap" in page.text


def test_a_multiple_is_shown_as_the_fraction_of_its_direction(cli, report, tmp_path):
    (tmp_path / "s.toml").write_text('field = "zeta3"\npairs = [[[1, 1], [9, 9]]]\ndepth = 20')
    cli("search", tmp_path / "s.toml", "-o", tmp_path / "out.jsonl")
    assert r"\frac{6}{\zeta \left(3\right)} = 5 - " in report(tmp_path / "out.jsonl").text


@pytest.mark.parametrize(
    "keys",
    [
        {"field": "zeta3", "start": [3, 1], "trajectory": [2, 0]},
        {"field": "e", "start": [2, 1], "trajectory": [2, 2], "inverse_transpose": True},
        {"field": "3F2_z1", "start": [2, 2, 2, 4, 4], "trajectory": [1, 1, 1, 2, 2], "column": 0},
        {"field": "pi", "start": [1, 2], "trajectory": [1, 1], "target": "pi"},
    ],
)
def test_the_equation_of_a_walk_is_true(cli, tmp_path, keys):
    lines = (f"{key} = {json.dumps(value)}\n" for key, value in (keys | {"depth": 100}).items())
    (tmp_path / "s.toml").write_text("".join(lines))
    cli("search", tmp_path / "s.toml", "-o", tmp_path / "out.jsonl")
    summary = read_summary(tmp_path / "out.jsonl", 1)
    [entry] = entries_of(summary.ranking.best(), summary.header, Catalogue())
    assert entry.formula.measure(200, limit=entry.formula_limit).convergence_rate > 0


def test_terms_are_factored_with_their_sign_in_front():
    latex = Equation(cmf.PCF("-2n - 2", "n^2/2"), None).latex()
    assert latex.endswith(r"a_n = - 2\left(n + 1\right), \qquad b_n = \frac{1}{2}{n}^{2}")


@pytest.mark.parametrize(
    "edit",
    [
        {"limit": "2.885390", "identified": None, "catalogue": "not in the catalogue"},
        {"a": "1/(n - 1)"},
        {"b": "n - 5"},
        {"a": "0"},
        {"identified": "2/log(", "catalogue": "not in the catalogue"},
    ],
)
def test_a_row_without_an_exact_limit_states_no_equation(report, tmp_path, edit):
    row = {"status": "ok", "delta": 0.3, "a": "6n + 3", "b": "-n^2", "identified": "2/log(2)"}
    (tmp_path / "out.jsonl").write_text(json.dumps(row | edit))
    page = report(tmp_path / "out.jsonl")
    assert page.tags.count("section") == 1
    assert " = " not in page.text.partition("LaTeX")[2].partition(r"\qquad")[0]
