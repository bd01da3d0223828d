"""Batches given as lists, whose messages may differ in length."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from modulon.aes.backends.protocol import Bytes
from modulon.aes.modes.operands import host_bytes, is_list_of_messages
from modulon.device import arrays
from modulon.errors import InputError


def refuse_out(out: object) -> None:
    if out is not None:
        raise InputError("a list of messages takes no out: pass the batch as one 2-D array")


def all_buffers(messages: Sequence[Any]) -> bool:
    """Whether the messages can be stacked. Arrays keep their places and types, and go singly."""
    return all(isinstance(message, bytes | bytearray | memoryview) for message in messages)


def one_each(values: Any, count: int, name: str) -> list[bytes]:
    """An argument's value for each of `count` messages."""
    if len(getattr(values, "shape", ())) == 2:
        values = list(arrays.to_host(values))
    if not is_list_of_messages(values):
        raise InputError(f"data is a list of messages, so {name} must be a list with one for each")
    if len(values) != count:
        raise InputError(f"there are {count} messages, but {name} has {len(values)} entries")
    return [host_bytes(value, name) for value in values]


def stack(rows: Sequence[bytes]) -> Bytes:
    """Byte strings as the rows of an array, filled up with zeros."""
    width = max(map(len, rows))
    joined = b"".join(row.ljust(width, b"\0") for row in rows)
    return np.frombuffer(joined, np.uint8).reshape(len(rows), width)


def in_groups(kinds: Sequence[Hashable], work: Callable[[list[int]], Iterable[Any]]) -> list[Any]:
    """Call `work` with the positions of each kind, and put what it yields in those positions."""
    groups = defaultdict(list)
    for position, kind in enumerate(kinds):
        groups[kind].append(position)
    results: list[Any] = [None] * len(kinds)
    for positions in groups.values():
        for position, result in zip(positions, work(positions), strict=True):
            results[position] = result
    return results


def map_messages(
    crypt: Callable[[Any, Any], Any],
    messages: Sequence[Any],
    ivs: Sequence[bytes],
    *,
    extend: bool,
) -> list[Any]:
    """Run ``crypt(data, iv)`` on batches of messages of like length.

    If zeros after a message leave its result alone, `extend` lets lengths within a factor of two
    share a batch.
    """
    if not all_buffers(messages):
        return [crypt(message, iv) for message, iv in zip(messages, ivs, strict=True)]
    texts = [bytes(message) for message in messages]

    def work(positions: list[int]) -> Iterable[bytes]:
        rows = crypt(stack([texts[i] for i in positions]), stack([ivs[i] for i in positions]))
        return (row[: len(texts[i])].tobytes() for i, row in zip(positions, rows, strict=True))

    sizes = [len(text).bit_length() if extend else len(text) for text in texts]
    return in_groups(list(zip(sizes, map(len, ivs), strict=True)), work)
