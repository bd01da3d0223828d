"""A list that moves to temporary files when it is long, so that memory does not grow with it."""

import os
import pickle
import struct
import tempfile
import weakref
from collections.abc import Iterable
from itertools import islice
from typing import Generic, TypeVar

Item = TypeVar("Item")

_IN_MEMORY = 20_000
_ENDS = struct.Struct("<2Q")


class DiskList(Generic[Item]):
    """Reads `items` once. Forked workers may then index it at the same time."""

    def __init__(self, items: Iterable[Item]) -> None:
        rest = iter(items)
        self._head = list(islice(rest, _IN_MEMORY))
        self.count = len(self._head)
        if self.count < _IN_MEMORY:
            return
        self._data, self._offsets = (tempfile.TemporaryFile() for _ in range(2))  # noqa: SIM115
        for file in (self._data, self._offsets):
            weakref.finalize(self, file.close)
        self._offsets.write(bytes(8))
        end = 0
        for item in rest:
            end += self._data.write(pickle.dumps(item))
            self._offsets.write(end.to_bytes(8, "little"))
            self.count += 1
        self._data.flush()
        self._offsets.flush()

    def __getitem__(self, index: int) -> Item:
        if index < _IN_MEMORY:
            return self._head[index]
        ends = os.pread(self._offsets.fileno(), _ENDS.size, 8 * (index - _IN_MEMORY))
        start, end = _ENDS.unpack(ends)
        item: Item = pickle.loads(os.pread(self._data.fileno(), end - start, start))
        return item
