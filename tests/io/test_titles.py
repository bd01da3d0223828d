"""A title above a table is passed over. A line that could be data is data or an error."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modulon import cmf
from modulon.cmf.report.summary import read_summary
from modulon.cmf.sweep.inputs.formula_files import read_formulas
from modulon.errors import InputError
from modulon.merkle.formats import trace_files

TITLES = [
    *("Title", "Table 1", "Run 7 of 64 rows", "2024 results", "zeta(3)", "trace_v2.csv", "======"),
    *("2024-01-05", "05.01.2024", "Exported,2024-01-05", "Rows:,64", "depth = 1000", "Données"),
    *("Source,A. Author", "Results,2024", '# 1,"2', '"# a note, quoted",,', "My table,,"),
]


@pytest.fixture
def saved(tmp_path):
    def write(text):
        (tmp_path / "table.csv").write_text(text, "utf-8")
        return tmp_path / "table.csv"

    return write


@pytest.mark.parametrize("title", TITLES)
def test_titles_are_passed_over(saved, title):
    assert trace_files.read(saved(f"{title}\nx0,x1\n1,2\n3,4\n")).tolist() == [[1, 2], [3, 4]]
    assert [row[:3] for row in read_formulas(saved(f"{title}\na,b\n1,n\n"))] == [(3, "1", "n")]


@pytest.mark.parametrize("title", [title for title in TITLES if "," not in title])
def test_a_title_needs_no_header_below_it(saved, title):
    assert trace_files.read(saved(f"{title}\n1,2\n3,4\n")).tolist() == [[1, 2], [3, 4]]
    assert [row[:3] for row in read_formulas(saved(f"{title}\n1,n\n"))] == [(2, "1", "n")]


@pytest.mark.parametrize("header", ["", "a,b\n"])
@pytest.mark.parametrize(
    "row",
    [
        *("O1,2", "NaN,7", "x,7", "NaN,NaN", "O1,O2", "1O,2O", "#REF!,#N/A", "TRUE,FALSE", "?,?"),
        *("None,null", "-,-", "#,7", "#1,2", "1;2", "O1 2", "NaN", "12a,3b", "deadbeef01,1f", ",7"),
        *("```1,2", "\uff11,\uff12", "0xZZ,0x", "(1),(2)"),
        *("ERROR,ERROR", "???,???", "****,****", "...,...", "nan nan", "NaN;NaN", "b'1',b'2'"),
    ],
)
def test_a_damaged_first_row_of_a_trace_is_refused(cli, saved, header, row):
    status, output, errors = cli("commit", saved(f"{header}{row}\n1,2\n3,4\n"))
    assert (status, output) == (1, "") and f"line {2 if header else 1}" in errors


@pytest.mark.parametrize(
    "text",
    ["O1\n1\n2\n", "NaN\n1\n2\n", "x 7\n1 2\n3 4\n", "x,7\na,b\n1,2\n3,4\n", ",0\n1,5\n2,6\n"],
)
def test_other_shapes_of_damaged_trace(saved, text):
    with pytest.raises(InputError, match="line 1"):
        trace_files.read(saved(text))


@pytest.mark.parametrize(
    "header", ["x^2,x^3", "a+1,b+1", "r0 (u64),r1 [u32]", "a0',a1'", "$a_0$,$a_{1}$", "1st,2nd"]
)
def test_names_of_columns_may_hold_digits_and_signs(saved, header):
    assert trace_files.read(saved(f"{header}\n1,2\n3,4\n")).tolist() == [[1, 2], [3, 4]]


def test_a_code_alone_above_a_header_is_a_title(saved):
    assert [row[:3] for row in read_formulas(saved("3F2\na,b\n1,n\n"))] == [(3, "1", "n")]


def test_a_short_damaged_row_below_the_header(saved):
    with pytest.raises(InputError, match="line 2"):
        trace_files.read(saved("a,b,c\nx,7\n1,2,3\n4,5,6\n"))


def test_a_first_row_that_counts_is_not_a_header(saved):
    assert trace_files.read(saved("| 0 | 1 |\n| 5 | 6 |\n")).tolist() == [[0, 1], [5, 6]]


@settings(max_examples=100)
@given(
    st.lists(st.integers(0, 2**63).map(str), min_size=2, max_size=5),
    st.text(st.characters(categories=["L", "P", "S"], exclude_characters='#:"'), max_size=4),
    st.sampled_from(",;\t"),
    st.data(),
)
def test_one_damaged_cell_never_loses_a_row(saved, row, damage, delimiter, data):
    first = list(row)
    first[data.draw(st.integers(0, len(row) - 1))] = damage
    try:
        table = trace_files.read(saved("\n".join(map(delimiter.join, [first, row, row]))))
    except InputError as error:
        assert "line" in str(error)
    else:
        assert len(table) == 3


@pytest.mark.parametrize(
    "text",
    [
        "2n+1,n^2\n1,1\na,b\n2,1\n",
        "n,n\na,b\n2,1\n",
        "2n+,n^^2\na,b\n2,1\n",
        "NaN,7\na,b\n2,1\n",
        "2n+1\na,b\n2,1\n",
        "Gauss,2n+1,n^2\nname,a,b,limit,notes\nx,2,1\n",
        "2n+1,n^2\nname,a,b\nx,2,1\n",
        '"PCF(2, n^2)"\nformula\n"PCF(1, 1)"\n',
        "2n+1\n2,1\n",
        "2m+1,m\na,b\n2,1\n",
        "N,N^2\na,b\n2,1\n",
        "2k+1;k^2\na,b\n2,1\n",
        "Oops,n^2\nname,a,b,limit\nx,2,1\n",
        "2n+1;n^2\n2,1\n3,1\n",
        '"PCF(2m, 1)"\n"PCF(1, 1)"\n',
    ],
)
def test_a_formula_is_never_a_title(cli, saved, text):
    status, output, errors = cli("delta", saved(text), "--depth", 9)
    assert (status, output) == (1, "") and "line 1" in errors


def test_points_pairs_and_results_above_a_header(saved):
    for text in ("1,2\nx,y\n3,4\n", "sqrt(2),pi\nx,y\n3,4\n", "1/2\n3,4\n"):
        with pytest.raises(InputError, match="line 1"):
            cmf.search("zeta3", start=saved(text), trajectory=[1, 1], depth=9)
    with pytest.raises(InputError, match="line 1"):
        cmf.search("zeta3", pairs=saved("x=1 y=1,x=1 y=0\nstart,trajectory\n"), depth=9)
    with pytest.raises(InputError, match="line 1"):
        read_summary(saved("ok,0.5\nstatus,delta\nok,0.1\n"), 5)
    family = {"a": "c*n + 1", "b": "n^2"}
    with pytest.raises(InputError, match="line 1"):
        cmf.search(family=family, coefficients=saved("0.33333333\n2\n"), depth=9)


@pytest.mark.parametrize("last", ["3,1,Euler", '3,1,"Euler"'])
def test_a_stray_quotation_mark_swallows_no_rows(saved, last):
    with pytest.raises(InputError, match="line 2: a quotation mark is not closed"):
        list(read_formulas(saved(f'a,b,name\n1,1,"Gauss\n2,1,x\n{last}\n')))


@pytest.mark.parametrize(
    "text",
    [
        "#,a,b\n7,1,2\n8,3,4\n",
        'name,a,b\n"# 1",1,2\n"two\n# lines",3,4\n',
        "a,b\n1,2\nb,a\n4,3\n",
        'a,b\n# as in,"Gauss\n1,2\n3,4\n',
    ],
)
def test_rows_that_only_resemble_comments_or_headers(saved, text):
    assert [(row.a, row.b) for row in read_formulas(saved(text))] == [("1", "2"), ("3", "4")]


def test_a_repeated_name_in_json_hides_nothing(saved):
    assert len(list(read_formulas(saved('{"rows": [1, 2], "rows": [3, 4]}')))) == 2
    fields = saved('{"f": {"p": 2, "q": 1, "z": -1},\n"f": {"p": 2, "q": 1, "z": 2}}')
    with pytest.raises(InputError, match="lines 1 and 2: two fields are named 'f'"):
        cmf.search(fields, start=[1, 1, 2], trajectory=[1, 1, 2], depth=9)


def test_a_point_between_semicolons_may_mark_thousands(saved):
    rows = read_formulas(saved("a;b;depth\n1.500;1\n1;1;2.000\n1.5;0.125;2000\n"))
    assert ["thousands" in row.problem for row in rows] == [True, True, False]
    assert [row.problem for row in read_formulas(saved("a,b\n1.500,1\n"))] == [""]
    [row] = cmf.search("zeta3", start=saved("x;y\n1.500;1\n"), trajectory=[1, 1], depth=9)
    assert "thousands" in row["message"]
