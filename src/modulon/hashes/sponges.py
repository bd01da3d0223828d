"""The table of hashers. Each is a permutation, the state's slots, and rules for tags and padding.

The command line reads the table for its help, so nothing that this module imports may load NumPy.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, TypeVar

from modulon.errors import InputError
from modulon.hashes import permutations
from modulon.hashes.constants import CHUNK_BYTES, DIGEST, RATE, WIDTH
from modulon.hashes.permutations import Permutation

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

_UNLIMITED = 2**64 - 1

Length = TypeVar("Length", int, "NDArray[np.int64]")


@dataclass(frozen=True, eq=False)
class Sponge:
    """One hasher. The defaults are those of Miden 0.21 and later."""

    name: str
    permutation: Callable[[], Permutation]
    """A function of permutations.py, which derives its constants when it is first called."""
    rate_start: int = 0
    """Where the 8 elements of the rate begin: 0 or 4. The other 4 are the capacity."""
    tag_slot: int = 8
    """The element of the capacity that starts as the tag. A domain goes in the one after it."""
    digest_start: int = 0
    """Where the 4 elements of the digest begin: 0, 4 or 8."""
    adds: bool = False
    """Input is added to the rate. Otherwise it overwrites the rate."""
    has_domains: bool = True
    """The hasher takes a ``domain=`` other than 0."""
    tagging: Literal["length", "remainder", "flag"] = "remainder"
    """How the tag, a number that the state starts with, follows from the message. It is the length,
    the length modulo the rate, or whether the last block is partial. With "flag", the element 1
    also follows a message whose last block is partial."""
    marker_limit: int = _UNLIMITED
    """The byte 1 is appended to bytes, unless they are more than this and fill their last chunk."""
    whole_chunks_past: int = _UNLIMITED
    """The original library panics on more bytes than this, unless they fill their last chunk."""
    superseded: bool = False
    """A later release of the same library gives other digests under the same name."""

    def __post_init__(self) -> None:
        if self.rate_start not in (0, 4) or self.digest_start not in (0, 4, 8):
            raise InputError(f"{self.name}: rate_start must be 0 or 4, and digest_start 0, 4 or 8")
        capacity = set(range(WIDTH)) - set(range(self.rate_start, self.rate_start + RATE))
        if not {self.tag_slot, self.tag_slot + self.has_domains} <= capacity:
            raise InputError(
                f"{self.name}: the tag, and a domain after it, must be in the capacity, "
                f"which is slots {sorted(capacity)}"
            )

    @property
    def hashes_files(self) -> bool:
        """Whether this is a current hasher that takes any bytes, and pads no two strings alike."""
        return not self.superseded and self.marker_limit == self.whole_chunks_past == _UNLIMITED

    def element_tag(self, length: Length) -> Length:
        """Return the tag of a message of this many elements."""
        if self.tagging == "length":
            return length
        return length % RATE if self.tagging == "remainder" else _is_partial(length)

    def byte_tag(self, length: Length) -> Length:
        """Return the tag of a message of this many bytes."""
        chunks = -(-length // CHUNK_BYTES)
        if self.tagging == "length":
            return chunks
        return RATE + chunks % RATE if self.tagging == "remainder" else _is_partial(length)

    def work(self, n_permutations: int, n_bytes: int) -> tuple[str, int, int]:
        """Give the arguments of `Call.weigh`."""
        return self.name, n_permutations * self.permutation().n_operations, n_bytes

    def work_of_messages(self, count: int, n_bytes: int) -> tuple[str, int, int]:
        """Give the `work` of hashing so many messages, of so many bytes in all."""
        return self.work(max(count, n_bytes // (8 * RATE)), n_bytes + 8 * DIGEST * count)

    def check_byte_length(self, length: int) -> None:
        # No padding could be made up here: any would collide with some length that upstream hashes.
        if length > self.whole_chunks_past and length % CHUNK_BYTES:
            raise InputError(
                f"{self.name} has no digest of {length} bytes: past {self.whole_chunks_past} bytes "
                f"the length must be a multiple of 7, or upstream panics. Use {names_for_files()}"
            )


def _is_partial(length: Length) -> Length:
    return (length % RATE + RATE - 1) // RATE


def _capacity_first(sponge: Sponge) -> Sponge:
    return replace(sponge, rate_start=4, tag_slot=0, digest_start=4)


def _older_miden(sponge: Sponge, name: str) -> Sponge:
    """Before 0.21, Miden had the capacity at the front of the state."""
    return replace(_capacity_first(sponge), name=name, superseded=True)


_RPO = Sponge("rpo", permutations.rpo)
_RPX = Sponge("rpx", permutations.rpx)
_RPO_PAPER = replace(_older_miden(_RPO, "rpo-paper"), tagging="flag", marker_limit=0)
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
        replace(_capacity_first(_RP64_2021), name="rp64", permutation=permutations.rp64),
        _RP64_2021,
        _older_miden(_RPO, "rpo-0.19"),
        _older_miden(_RPX, "rpx-0.19"),
        _RPO_PAPER,
        replace(_RPO_PAPER, name="rpo-0.10"),
        replace(_older_miden(_RPX, "rpx-0.10"), marker_limit=56, whole_chunks_past=56),
    )
}


def names(wanted: Callable[[Sponge], bool] = lambda sponge: True) -> str:
    """List the `wanted` hashers for a message or a help text, as in "a, b or c"."""
    *others, last = (name for name, sponge in SPONGES.items() if wanted(sponge))
    return f"{', '.join(others)} or {last}" if others else last


def names_for_files() -> str:
    return names(lambda sponge: sponge.hashes_files)
