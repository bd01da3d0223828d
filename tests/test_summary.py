"""The summary of a run names the public test vectors that were not checked."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT

TESTS = """
import pytest
from support import shared_data

@pytest.mark.parametrize("name", ["aes/a.rsp", "aes/b.rsp", "cmf/c.json", "rescue/here.json"])
def test_vectors(name):
    assert shared_data(name).read_text() == "known"
"""


@pytest.mark.parametrize(
    ("required", "status", "lines"),
    [
        ("", 0, ["NOT CHECKED: aes (2 skipped), cmf (1 skipped).", "1 passed, 3 skipped"]),
        ("cpu,vectors", 1, ["vectors is required but missing: cmf", "3 failed, 1 passed"]),
    ],
)
def test_missing_vectors_are_named(tmp_path, required, status, lines):
    tests, present = tmp_path / "checkout" / "tests", tmp_path / "shared" / "data" / "rescue"
    shutil.copytree(ROOT / "tests" / "emulation", tests / "emulation")
    for name in ("conftest.py", "support.py"):
        shutil.copy(ROOT / "tests" / name, tests)
    (tests / "test_vectors.py").write_text(TESTS)
    present.mkdir(parents=True)
    (present / "here.json").write_text("known")
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"],
        cwd=tests,
        env=os.environ | {"MODULON_REQUIRE": required, "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
    )
    assert run.returncode == status
    assert [line for line in lines if line not in run.stdout] == []
