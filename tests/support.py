"""Finding what tests need, and skipping or failing when it is absent."""

import importlib
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def unavailable(name, reason):
    """Skip the test, or fail it if MODULON_REQUIRE says that `name` should be here."""
    if name in os.environ.get("MODULON_REQUIRE", "").split(","):
        pytest.fail(f"{name} is required but missing: {reason}")
    pytest.skip(f"{name}: {reason}")


def optional_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return unavailable(name, "not installed")


def shared_data(relative):
    """A public test file kept beside the checkout, such as "rescue/hash.json"."""
    path = ROOT.parent / "shared" / "data" / relative
    if not path.exists():
        pytest.skip("the public test vectors are not beside this checkout")
    return path
