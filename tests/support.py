"""Finds what tests need, and skips or fails them when it is absent."""

import importlib
import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SHARED_DATA = ROOT.parent / "shared" / "data"


def unavailable(name, reason):
    """Skip the test, or fail it if MODULON_REQUIRE says that `name` should be here."""
    if name in os.environ.get("MODULON_REQUIRE", "").split(","):
        pytest.fail(f"{name} is required but missing: {reason}")
    pytest.skip(f"{name}: {reason}")


def optional_module(name):
    """Import a module that the library does not depend on, such as a peer."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return unavailable(name, "not installed")


def shared_data(relative):
    """Find a public test file, such as "rescue/hash.json". Its first folder names its set."""
    path = SHARED_DATA / relative
    if not path.exists():
        unavailable("vectors", Path(relative).parts[0])
    return path
