"""Exact products of polynomial matrices, and fractions in lowest terms, that stay on a GPU.

An integer is a row of little-endian 32-bit words in two's complement: an array's last axis.
`products` takes the steps in residues or on tensor cores, as `backends/schedule.py` chooses.

| work                          | launcher in `backends/` | kernels in `kernels/`          |
| ----------------------------- | ----------------------- | ------------------------------ |
| the bounds pass               | bounds.py               | size_bounds.cu, step_bounds.cu |
| steps in residues, on any GPU | residues.py             | residues.cu, evaluate.cu       |
| steps on tensor cores         | tensor_cores.py         | walk_tensor.cu, toeplitz.cuh   |
| the matrices that those take  | block_products.py       | block_products.cu, evaluate.cu |
| lowest terms                  | gcd.py                  | gcd.cu, gcd_tensor.cu          |

Nothing here runs on a CPU, where `cmf/walks/product_tree.py` is faster on FLINT's integers.
The tests compare every method with plain Python integers.
"""

from modulon.rns.recurrences.backends.gcd import lowest_terms
from modulon.rns.recurrences.backends.schedule import Method, foreseen_programs, methods, products
from modulon.rns.recurrences.walks import Walks, to_ints

__all__ = ["Method", "Walks", "foreseen_programs", "lowest_terms", "methods", "products", "to_ints"]
