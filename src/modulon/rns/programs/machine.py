"""The launch of walks on a GPU, as rns/recurrences uses it."""

from modulon.rns.backends.gpu_machine import walk
from modulon.rns.backends.protocol import Batch

__all__ = ["Batch", "walk"]
