"""Launches the kernel that builds a field's steps, and gives it room for them."""

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.fields.trajectory import MAX_UNIT_STEPS
from modulon.device import cpu, headers

_TABLE = headers.constants("cmf/field_steps/kernels/table.h")
_FIRST_WORDS_PER_WALK = 256
_LEAST_WORDS = 1 << 15
_WALKS_PER_GRAIN = 16


def fill(
    table: NDArray[np.int64],
    code: bytes,
    starts: tuple[NDArray[np.int64], NDArray[np.int64]],
    moves: NDArray[np.int64],
    inverse_transpose: bool,
    constant: bool,
) -> NDArray[np.uint64]:
    """Build the steps that are waiting in the table, and return the words that hold them."""
    words = np.empty(_LEAST_WORDS + _FIRST_WORDS_PER_WALK * len(table), np.uint64)
    cursor = np.zeros(2, np.uint64)
    while True:
        if cpu.launch(
            "cmf_field_steps.build",
            len(table),
            grain=min(_WALKS_PER_GRAIN, 1 + len(table) // 256),
            record=False,
            table=table,
            words=words,
            capacity=len(words),
            cursor=cursor,
            code=code,
            numerators=starts[0],
            denominators=starts[1],
            moves=moves,
            max_unit_steps=MAX_UNIT_STEPS,
            inverse_transpose=inverse_transpose,
            constant=constant,
        ):
            raise MemoryError("there is no memory left for the steps of the field")
        used, wanted = cursor.tolist()
        if not wanted:
            return words[:used]
        n_waiting = int(np.count_nonzero(table[:, _TABLE["STATE"]] == _TABLE["WAITING"]))
        expected = (used + wanted) * len(table) // (len(table) - n_waiting + 1)
        larger = np.empty(max(3 * expected // 2, 2 * (used + wanted)), np.uint64)
        larger[:used] = words[:used]
        words, cursor[1] = larger, 0
