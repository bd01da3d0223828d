import pytest

from modulon import aes


@pytest.fixture
def key():
    """A keyset with short segments, so that small tensors span many."""
    return aes.Keyset.generate(segment_size=4096)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
