import pytest

from modulon.device import streaming
from modulon.rns import crt_gpu, machine_gpu, pieces


@pytest.fixture
def small_pieces(monkeypatch):
    """Makes even small batches go through the code that cuts large ones up."""
    monkeypatch.setattr(pieces, "PIECE_BYTES", 3000)
    monkeypatch.setattr(streaming, "CHUNK_BYTES", 2500)
    monkeypatch.setattr(crt_gpu, "_WORKSPACE_BYTES", 20000)


@pytest.fixture
def compiled():
    with machine_gpu.always_compiling():
        yield
