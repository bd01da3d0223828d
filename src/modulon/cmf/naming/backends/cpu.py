"""Launches `kernels/screen.cpp`, which proves that LLL would find no relation."""

from contextlib import suppress

from modulon.device import cpu, headers
from modulon.errors import DeviceError

_LAYOUT = headers.constants("cmf/naming/kernels/screen.cpp")
NUMBER_BITS, _NUMBER_BYTES = _LAYOUT["NUMBER_BITS"], _LAYOUT["NUMBER_BYTES"]


def rule_out(lattices: list[list[int]], known_bits: int, seen_bits: int) -> bytearray:
    """Give a flag for each list of three or four numbers, which is set if it has been ruled out.

    The numbers are below 2^NUMBER_BITS, and within 4 of the real ones times 2^known_bits. LLL would
    see no more than `seen_bits` of them after the point.
    """
    proven = bytearray(len(lattices))
    parts = [x.to_bytes(_NUMBER_BYTES, "little", signed=True) for some in lattices for x in some]
    with suppress(DeviceError):  # the python device names limits without the compiled extension
        cpu.launch(
            "cmf_naming.rule_out",
            len(lattices),
            grain=len(lattices),
            record=False,
            proven=proven,
            numbers=b"".join(parts),
            size=len(lattices[0]),
            known_bits=known_bits,
            seen_bits=seen_bits,
        )
    return proven
