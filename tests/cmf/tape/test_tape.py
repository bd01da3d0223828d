import re

import pytest

from modulon import cmf
from modulon.cmf.fields.field import rule_of
from modulon.cmf.fields.reading import Reading
from modulon.cmf.tape import recording
from modulon.cmf.tape.circuit import Line
from modulon.cmf.tape.tape import Layout
from modulon.device import headers

HEADER_PATH = "cmf/tape/kernels/tape.h"


@pytest.mark.parametrize("record", [Layout, Line])
def test_records_have_the_members_of_the_headers_structs(record):
    header = re.sub("//.*", "", headers.read_source(HEADER_PATH))
    [members] = re.findall(r"typedef struct \{([^}]*)\} " + record.__name__, header)
    assert tuple(re.findall(r"(\w+)[,;]", members)) == record._fields


def test_polynomials_too_long_for_a_tape(monkeypatch):
    rule = rule_of(cmf.known("hypergeometric_derived_3F2", z=-1))
    for limit in ("_MAX_ENTRIES", "_MAX_TERMS", "_MAX_TERM_PAIRS"):
        with monkeypatch.context() as patch:
            patch.setattr(recording, limit, 10)
            assert recording.field_tape(rule, Reading.of(3, {})) is None


def test_tapes_do_not_depend_on_the_float_pass():
    sources = [*(headers.PACKAGE / "cmf/tape").glob("*.py"), headers.PACKAGE / HEADER_PATH]
    assert len(sources) > 3
    uses = re.compile(r"(import|from|#include) .*cmf[./ ].*floats")
    assert not [path.name for path in sources if uses.search(path.read_text())]
