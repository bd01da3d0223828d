"""Batches given as lists, whose messages may differ in length."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeGuard

from modulon.aes.modes.operands import host_bytes, is_list_of_messages, is_matrix, stack
from modulon.device import arrays
from modulon.device.array_types import ResultArray
from modulon.errors import InputError


def is_list(data: object, out: object) -> TypeGuard[Sequence[object]]:
    """Whether `data` is a list of messages. If so, an `out` is refused."""
    if (found := is_list_of_messages(data)) and out is not None:
        raise InputError("a list of messages takes no out: pass the batch as one 2-D array")
    return found


def as_bytes(messages: Sequence[object]) -> list[bytes] | None:
    """Return the messages' bytes if all are buffers. Arrays keep their types, and go singly."""
    texts = [bytes(each) for each in messages if isinstance(each, bytes | bytearray | memoryview)]
    return texts if len(texts) == len(messages) else None


def one_each(values: object, count: int, name: str) -> list[bytes]:
    """Return an argument's value for each of `count` messages."""
    if is_matrix(values):
        values = list(arrays.to_host(values))
    if not is_list_of_messages(values):
        raise InputError(f"data is a list of messages, so {name} must be a list with one for each")
    if len(values) != count:
        raise InputError(f"there are {count} messages, but {name} has {len(values)} entries")
    return [host_bytes(value, name) for value in values]


def in_groups(
    kinds: Sequence[Hashable], work: Callable[[list[int]], Iterable[ResultArray]]
) -> list[ResultArray]:
    """Call `work` with the positions of each kind, and put what it yields in those positions."""
    groups = defaultdict(list)
    for position, kind in enumerate(kinds):
        groups[kind].append(position)
    results: list[ResultArray] = [None] * len(kinds)
    for positions in groups.values():
        for position, result in zip(positions, work(positions), strict=True):
            results[position] = result
    return results


def map_messages(
    crypt: Callable[..., ResultArray], messages: Sequence[object], ivs: list[bytes], *, extend: bool
) -> list[ResultArray]:
    """Run ``crypt(data, iv)`` on batches of messages of like length.

    If zeros after a message leave its result alone, `extend` lets lengths within a factor of two
    share a batch.
    """
    if (texts := as_bytes(messages)) is None:
        return [crypt(message, iv) for message, iv in zip(messages, ivs, strict=True)]

    def work(positions: list[int]) -> Iterable[bytes]:
        rows = crypt(stack([texts[i] for i in positions]), stack([ivs[i] for i in positions]))
        return (row[: len(texts[i])].tobytes() for i, row in zip(positions, rows, strict=True))

    sizes = [len(text).bit_length() if extend else len(text) for text in texts]
    return in_groups(list(zip(sizes, map(len, ivs), strict=True)), work)
