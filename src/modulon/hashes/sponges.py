"""The hashers as data: a permutation, the state's slots, and rules for tags and padding."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from modulon.errors import InputError
from modulon.hashes import permutations
from modulon.hashes.permutations import Permutation

RATE = 8
DIGEST = 4
CHUNK_BYTES = 7
_UNLIMITED = 2**64 - 1

Length = TypeVar("Length", int, NDArray[np.int64])


@dataclass(frozen=True, eq=False)
class Sponge:
    """The defaults are Miden's, from 0.21."""

    name: str
    permutation: Callable[[], Permutation]
    rate_start: int = 0
    tag_slot: int = 8
    """A domain goes in the slot after it."""
    digest_start: int = 0
    adds: bool = False
    """Input is added to the rate. Otherwise it overwrites the rate."""
    has_domains: bool = True
    tagging: Literal["length", "remainder", "flag"] = "remainder"
    """With "flag", the element 1 follows a message that does not fill its last block."""
    marker_limit: int = _UNLIMITED
    """The byte 1 ends a message, except a longer one than this that fills its last chunk."""
    whole_chunks_past: int = _UNLIMITED
    """Upstream panics on more bytes than this, unless they fill their last chunk."""

    def element_tag(self, length: Length) -> Length:
        if self.tagging == "length":
            return length
        return length % RATE if self.tagging == "remainder" else _is_partial(length)

    def byte_tag(self, length: Length) -> Length:
        chunks = -(-length // CHUNK_BYTES)
        if self.tagging == "length":
            return chunks
        return RATE + chunks % RATE if self.tagging == "remainder" else _is_partial(length)

    def check_byte_length(self, length: int) -> None:
        # No padding could be made up here: any would collide with some length that upstream hashes.
        if length > self.whole_chunks_past and length % CHUNK_BYTES:
            raise InputError(
                f"{self.name} has no digest of {length} bytes: past {self.whole_chunks_past} bytes "
                "the length must be a multiple of 7, or upstream panics. Use rpo, rpx or poseidon2"
            )


def _is_partial(length: Length) -> Length:
    return (length % RATE + RATE - 1) // RATE


def _capacity_first(sponge: Sponge, name: str) -> Sponge:
    return replace(sponge, name=name, rate_start=4, tag_slot=0, digest_start=4)


_RPO = Sponge("rpo", permutations.rpo)
_RPX = Sponge("rpx", permutations.rpx)
_RPO_PAPER = replace(_capacity_first(_RPO, "rpo-paper"), tagging="flag", marker_limit=0)
_RP64_2021 = Sponge(
    "rp64-2021",
    permutations.rp64_2021,
    tag_slot=11,
    adds=True,
    has_domains=False,
    tagging="length",
    marker_limit=56,
    whole_chunks_past=56,
)

SPONGES = {
    sponge.name: sponge
    for sponge in (
        _RPO,
        _RPX,
        Sponge("poseidon2", permutations.poseidon2),
        replace(_capacity_first(_RP64_2021, "rp64"), permutation=permutations.rp64),
        _RP64_2021,
        _capacity_first(_RPO, "rpo-0.19"),
        _capacity_first(_RPX, "rpx-0.19"),
        _RPO_PAPER,
        replace(_RPO_PAPER, name="rpo-0.10"),
        replace(_capacity_first(_RPX, "rpx-0.10"), marker_limit=56, whole_chunks_past=56),
    )
}
