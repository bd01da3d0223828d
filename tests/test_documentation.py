"""The examples in docstrings and in the manual give what they show."""

import doctest
import importlib
import pkgutil
import re
import subprocess
import sys

import pytest
from support import ROOT

import modulon


def test_docstring_examples():
    names = [module.name for module in pkgutil.walk_packages(modulon.__path__, "modulon.")]
    modules = [importlib.import_module(name) for name in names if "__main__" not in name]
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("page", ["docs/commit.md", "docs/devices.md", "docs/hashes.md"])
def test_python_in_the_manual(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], check=True)
