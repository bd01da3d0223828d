import json


def test_selftest(cli, device):
    status, out, _ = cli("selftest", "cmf", "--device", device, "--json")
    assert status == 0
    assert {outcome["failure"] for outcome in json.loads(out)} == {None}


def test_bench(cli):
    status, out, _ = cli("bench", "cmf", "--quick", "--device", "cpu", "--json")
    rows = json.loads(out)["rows"]
    assert status == 0
    assert len(rows) >= 4
    assert all(row["value"] > 0 and row["target"] is None for row in rows)
