"""Exact products of polynomial matrices, and fractions in lowest terms, that stay on a GPU.

Integers are rows of little-endian 32-bit limbs in two's complement: an array's last axis.
"""

from modulon.rns.recurrences.backends.gcd import lowest_terms
from modulon.rns.recurrences.schedule import products
from modulon.rns.recurrences.walks import Walks, to_ints

__all__ = ["Walks", "lowest_terms", "products", "to_ints"]
