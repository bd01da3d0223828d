"""FLINT's working precision is one number for the whole process, so threads take turns with it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from flint import ctx

_turn = threading.RLock()


@contextmanager
def working_precision(bits: int) -> Iterator[None]:
    """All arithmetic on balls belongs in such a block, and no wait for a GPU does."""
    with _turn, ctx.workprec(bits):
        yield


def _release_in_child() -> None:
    global _turn
    _turn = threading.RLock()


if hasattr(os, "register_at_fork"):  # a child must not begin in the middle of another's turn
    os.register_at_fork(
        before=lambda: _turn.acquire(),
        after_in_parent=lambda: _turn.release(),
        after_in_child=_release_in_child,
    )
