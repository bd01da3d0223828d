"""Number-theoretic transforms over Goldilocks and primes below 2**31, and polynomial products."""

# The reference of both is reference.py. The CPU and a GPU share the steps of each:
#
# - Transforms: plan.py and backends/stockham.py, which launch kernels/transform.cpp on the CPU, and
#   transform.cu and twiddles.cu on a GPU.
# - Products: crt.py and backends/convolution.py, which also launch kernels/products.cpp and
#   pointwise.cpp on the CPU, and products.cu and pointwise.cu on a GPU.

from modulon.field.prime_fields import BABYBEAR, GOLDILOCKS, KOALABEAR
from modulon.ntt.products import multiply
from modulon.ntt.transforms import extend, forward, inverse

__all__ = ["BABYBEAR", "GOLDILOCKS", "KOALABEAR", "extend", "forward", "inverse", "multiply"]
