"""Python's buffered files lend a raw file memory that they may free as soon as its method ends."""

import sys
import traceback
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

File = TypeVar("File")
Buffer = TypeVar("Buffer")


def borrowing(method: Callable[[File, Buffer], int]) -> Callable[[File, Buffer], int]:
    """Keep arrays over that memory out of tracebacks, where a debugger would read them."""

    @wraps(method)
    def call(file: File, buffer: Buffer) -> int:
        earlier = sys.exception()
        try:
            return method(file, buffer)
        except BaseException as raised:
            error: BaseException | None = raised
            while error is not None and error is not earlier:
                traceback.clear_frames(error.__traceback__)
                error = error.__context__
            raise

    return call
