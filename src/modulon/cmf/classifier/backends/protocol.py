"""What a device adds to the classification of walks."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.classifier.jobs import Indices, Jobs


class Run(NamedTuple):
    """Some of the walks that were asked about."""

    places: Indices
    products: NDArray[np.uint32] | None = None
    """Each walk's product to the depth, as [walk][row][column][word]; or the cores must find it."""


class Backend(Protocol):
    def runs(self, jobs: Jobs, step_bits: Indices, depth: int) -> Iterator[Run]:
        """Give runs that cover the walks. The cores work on one while the next is being made."""
