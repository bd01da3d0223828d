"""Rescue-Prime and Poseidon2 over the Goldilocks field, bit-exact with Winterfell and Miden."""

# Each algorithm has its reference in reference.py, and these sources in kernels/:
#
# - Rescue: rescue.hpp for the CPU, and rescue.cuh for a GPU, where small batches take
#   rescue_per_element.cu.
# - Poseidon2: poseidon2.hpp for the CPU, and poseidon2.cuh for a GPU.
# - The sponge around either: sponge.cpp for the CPU, and sponge.cu for a GPU.
#
# To add a hasher, add a `Sponge` to the table `SPONGES` in sponges.py:
#
#   Sponge("toy", permutations.rpo, digest_start=4)
#
# For a new variant of Rescue or Poseidon2, first add a function that describes its rounds to
# permutations.py. Nothing else changes: the kernels, `get`, trees, proofs, the command line and the
# self-test all follow the table. A hash of another width or field needs kernels of its own, and
# gives trees a `TreeHasher` (tree_hasher.py).

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from modulon.hashes.digests import from_bytes, from_hex, to_bytes, to_hex
    from modulon.hashes.hasher import Hasher, get

__all__ = ["Hasher", "from_bytes", "from_hex", "get", "to_bytes", "to_hex"]

if not TYPE_CHECKING:
    # Names are imported on first use, so that --help can read the table of hashers without NumPy.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = "hasher" if name in ("Hasher", "get") else "digests"
        globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
