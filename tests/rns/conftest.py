import pytest

from modulon.device import memory, pipeline
from modulon.rns.backends import gpu_crt, gpu_walks


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes even small batches go through the code that cuts large ones up."""
    monkeypatch.setattr(memory, "PIECE_BYTES", 3000)
    monkeypatch.setattr(pipeline, "CHUNK_BYTES", 2500)
    monkeypatch.setattr(gpu_crt, "_WORKSPACE_BYTES", 20000)


@pytest.fixture
def compiled():
    with gpu_walks.always_compiling():
        yield
