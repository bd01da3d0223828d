"""A cached property for objects that forked workers use."""

import functools
import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import TypeVar

__all__ = ["cached_property"]

Value = TypeVar("Value")

if sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property(functools.cached_property[Value]):
        """This one has no lock, where Python 3.11 has one for all instances.

        A process that is forked while another thread holds that lock would wait for ever.
        """

        def __init__(self, compute: Callable[..., Value]) -> None:
            super().__init__(compute)
            self.lock = nullcontext()
