"""The catalogue's entries are right and distinct, and users can add their own."""

import csv
import io
import itertools
import json
import pickle
import sys

import pytest
from equivalence_support import is_proof, transformed
from flint import arb, fmpq
from support import shared_data

from modulon.cmf import PCF
from modulon.cmf.digits.limit import LimitOf
from modulon.cmf.equivalences.catalogue import NOT_LISTED, Catalogue, Entry
from modulon.cmf.equivalences.decision import equivalence
from modulon.cmf.expressions.constants import Limit
from modulon.cmf.formulas.pcf import walk_of
from modulon.cmf.precision import working_precision
from modulon.cmf.sweep.inputs.catalogue_files import look_up, read_catalogue
from modulon.errors import InputError, InputTypeError

ENTRIES = Catalogue().entries
UNLISTED = PCF("5n + 2", "n^2")


@pytest.fixture
def own(tmp_path):
    def write(content):
        (tmp_path / "own.csv").write_text(content)
        return tmp_path / "own.csv"

    return write


def test_every_limit_to_forty_digits():
    for entry in ENTRIES:
        stated, found = Limit.of(entry.limit).ball(200), LimitOf(walk_of(entry.formula)).ball(150)
        with working_precision(200):
            assert abs(found / stated - 1) < 1e-40, entry.name


def test_the_decimal_limits_are_what_their_names_say():
    decimals = {x.name.rpartition(", for ")[2]: x.limit for x in ENTRIES if "." in x.limit}
    with working_precision(256):
        value = (arb(2).zeta(fmpq(1, 3)) - arb(2).zeta(fmpq(2, 3))) / 9
        exact = {"2/L(2, chi_-3)": 2 / value, "8/(5 L(2, chi_-3))": 8 / (5 * value)}
    assert decimals.keys() == exact.keys()
    assert all(Limit.of(decimals[name]).ball(256).contains(exact[name]) for name in exact)


def test_entries_have_their_own_names_and_classes():
    assert len({entry.name for entry in ENTRIES}) == len(ENTRIES)
    small = [entry.formula for entry in ENTRIES if len(entry.formula.b) < 60]
    assert {equivalence(*pair).status for pair in itertools.combinations(small, 2)} == {"different"}
    for entry in ENTRIES:  # an earlier entry of its class would be found first
        assert Catalogue().look_up(entry.formula).entry is entry


def test_the_published_formulas_are_all_listed():
    rows = json.loads(shared_data("discovery/formulas.json").read_text())
    with shared_data("cmf/pcfs.csv").open() as file:
        rows += list(csv.DictReader(file))[:163]
    catalogue = Catalogue()
    assert [row for row in rows if not catalogue.look_up(PCF(row))] == []


def test_a_standing_holds_the_entry_and_the_proof():
    formula = transformed(PCF("34n^3 + 51n^2 + 27n + 5", "-n^6"), fold=2, shift=3)
    standing = look_up(formula)
    assert str(standing) == "equivalent to Apery's fraction for zeta(3) (Apery 1979)"
    assert (standing.entry.limit, standing.equivalence.folds) == ("6/zeta(3)", (1, 2))
    assert is_proof(formula, standing.entry.formula, standing.equivalence)
    assert Catalogue().standing(UNLISTED) == NOT_LISTED
    assert not look_up(UNLISTED)


def test_only_the_tail_of_a_fraction_that_ends_is_equivalent_to_an_entry():
    ends = PCF("2n - 5", "(n - 3)^2")
    assert (
        str(look_up(ends)) == "only its tail is equivalent to Gauss's fraction for pi (classical)"
    )
    assert look_up(("2n + 1", "n^2"), [ends]).is_tail_only
    assert not look_up(("2n + 1", "n^2")).is_tail_only


def test_names_and_sources_fit_a_table():
    assert max(len(entry.name) for entry in ENTRIES) <= 44
    assert max(len(entry.source) for entry in ENTRIES) <= 30


def test_own_formulas_come_first_and_survive_pickling():
    mine = Entry("mine", PCF("2n + 3", "n(n + 2)"), None, "notes")
    catalogue = pickle.loads(pickle.dumps(Catalogue([mine])))
    assert catalogue.standing(PCF("2n + 1", "n^2")) == "equivalent to mine (notes)"
    assert Catalogue().look_up(mine.formula).entry in ENTRIES


@pytest.mark.parametrize(
    ("content", "standing"),
    [
        ("name,a,b,limit,source\nmine,5n+2,n^2,,notes\n", "mine (notes)"),
        ("a;b;Name\n5n+2;n^2;mine\n", "mine (own.csv, line 2)"),
        ("a,b,source\n5n+2,n^2,notes\n", "PCF('5*n + 2', 'n**2') (notes)"),
        ("5n+2,n^2\n", "PCF('5*n + 2', 'n**2') (own.csv, line 1)"),
        ('[{"a": "5n+2", "b": "n^2", "name": "two\\nlines", "source": 1979}]', "two lines (1979)"),
    ],
)
def test_a_file_of_ones_own(own, content, standing):
    assert str(look_up(transformed(UNLISTED, 2), own(content))) == f"equivalent to {standing}"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b\nn,n\nn,\n", "line 3: the row has no b"),
        ("a,b\nn,x\n", "line 2: .*unknown name"),
        ("a,b\nn,0\n", "line 2: b must not be zero"),
        ("a,b,limit\nn,n,tau\n", "line 2: cannot use the constant"),
        ("a,b\nn,n,n\n", "line 2: the row has 3 cells"),
        ("a,b\n", "holds no formulas"),
    ],
)
def test_a_bad_row_is_an_error(own, content, cause):
    with pytest.raises(InputError, match=cause):
        read_catalogue(own(content))


def test_a_list_of_ones_own():
    assert look_up(UNLISTED, [("n", "n"), UNLISTED]).entry.formula == UNLISTED
    row = {"a": "5n + 2", "b": "n^2", "name": "mine", "source": "notes"}
    assert str(look_up(UNLISTED, [row])) == "equivalent to mine (notes)"
    with pytest.raises(InputError, match=r"catalogue\[1\]: the row has no b"):
        look_up(UNLISTED, [row, {"a": "n"}])
    for bad in (row, UNLISTED, ["5n + 2", "n^2"]):
        with pytest.raises(InputTypeError, match="catalogue"):
            look_up(UNLISTED, bad)


def test_the_command(cli, own):
    status, output, _ = cli("catalogue")
    assert status == 0
    assert all(entry.name in output for entry in ENTRIES)
    listed = own(cli("catalogue", "--json")[1])
    assert tuple(read_catalogue(listed)) == ENTRIES
    assert cli("catalogue", "n + 4", "-n")[1].startswith("equivalent to the series for e (")
    assert cli("catalogue", "5n + 2", "n^2")[:2] == (0, NOT_LISTED + "\n")
    mine = own("a,b,name\n5n+2,n^2,mine\n")
    found = json.loads(cli("catalogue", "5n + 7", "(n + 1)^2", "--catalogue", mine, "--json")[1])
    assert (found["entry"]["name"], found["equivalence"]["folds"]) == ("mine", [1, 1])
    assert cli("catalogue", "n")[0] == 2
    assert cli("catalogue", "--catalogue", mine.with_name("absent.csv"))[0] == 1


def test_a_name_that_the_terminal_cannot_show(cli, own, monkeypatch):
    mine = own('[{"a": "5n+2", "b": "n^2", "name": "Zo\\u00eb\\u001b", "source": "notes"}]')
    monkeypatch.setattr(sys, "stdout", terminal := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert cli("catalogue", "5n + 2", "n^2", "--catalogue", mine)[0] == 0
    terminal.seek(0)
    assert terminal.readline() == "equivalent to Zo\\xeb (notes)\n"
