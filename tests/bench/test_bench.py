import json

import pytest
from support import optional_module

from modulon.bench.measure import Row, confirm
from modulon.errors import VerificationError


def test_a_quick_run_keeps_its_rows_and_charts(cli, tmp_path):
    optional_module("matplotlib")
    options = "--quick", "--device", "cpu", "--json", "-o", tmp_path
    status, output, _ = cli("bench", "hashes", *options)
    report = json.loads(output)
    assert status == 0 and report == json.loads((tmp_path / "bench.json").read_text())
    assert (report["format"], report["version"]) == ("modulon-bench", 1)
    assert report["hardware"]["cpu"] and report["software"]["numpy"]
    assert all(row["quoted"] for row in report["rows"] if row["peer"] == "Miden")
    for chart in ("ratios.png", "sizes.png"):
        assert (tmp_path / chart).read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("unit", "ratio", "met"), [("GB/s", 2, True), ("ms", 0.5, False)])
def test_a_row_knows_which_way_is_better(unit, ratio, met):
    row = Row("work", "cpu", 4, unit, "peer", 2, target=3)
    assert (row.ratio, row.met) == (ratio, met)


def test_a_wrong_result_is_not_timed():
    with pytest.raises(VerificationError, match="not timed"):
        confirm(False, "work")
