"""What each back end of the range check provides."""

from collections.abc import Callable
from typing import Protocol

from modulon.device.array_types import Array


class Backend(Protocol):
    def check_range(self, array: Array, bound: int) -> Callable[[], bool]:
        """Start a test that every entry is in [0, bound), and return what waits for its result.

        The array holds integers, is not empty and is in the device's memory. `bound` is at most
        one more than the largest value of its type, so a negative entry read as unsigned fails.
        """
