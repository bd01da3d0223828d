"""Launches `kernels/screen.cpp`, which proves that LLL would find no relation."""

from contextlib import suppress

from modulon.device import cpu, headers
from modulon.errors import DeviceError

NUMBER_BITS = headers.constants("cmf/naming/kernels/screen.cpp")["NUMBER_BITS"]
_NUMBER_BYTES = headers.constants("cmf/naming/kernels/wide.hpp")["NUMBER_BYTES"]
_SHORT = headers.constants("cmf/naming/kernels/short_relations.hpp")
SHORT_NUMBER_BITS, _MAX_NUMBERS = _SHORT["SHORT_NUMBER_BITS"], _SHORT["MAX_NUMBERS"]


def rule_out(lattices: list[list[int]], known_bits: int, seen_bits: int) -> bytearray:
    """Give a flag for each list of three or four numbers, which is set if it has been ruled out.

    The numbers are below 2^NUMBER_BITS, and within 4 of the real ones times 2^known_bits. LLL would
    see no more than `seen_bits` of them after the point.
    """
    return _launch("rule_out", lattices, known_bits=known_bits, seen_bits=seen_bits)


def rule_out_short(numbers: list[int], height_bits: int) -> bool:
    """Say whether some numbers are shown to have no relation of length up to 2^height_bits.

    The numbers are below 2^SHORT_NUMBER_BITS, and within 4 of the real ones times a power of two.
    """
    if len(numbers) > _MAX_NUMBERS:
        return False
    return bool(_launch("rule_out_short", [numbers], height_bits=height_bits)[0])


def _launch(kernel: str, lattices: list[list[int]], **bits: int) -> bytearray:
    proven = bytearray(len(lattices))
    parts = [x.to_bytes(_NUMBER_BYTES, "little", signed=True) for some in lattices for x in some]
    with suppress(DeviceError):  # the python device names limits without the compiled extension
        cpu.launch(
            f"cmf_naming.{kernel}",
            len(lattices),
            grain=len(lattices),
            record=False,
            proven=proven,
            numbers=b"".join(parts),
            size=len(lattices[0]),
            **bits,
        )
    return proven
