"""Number-theoretic transforms over Goldilocks and primes below 2**31, and polynomial products.

The reference of both is reference.py. The other back ends share these steps:

=============  ================================  ==================================================
algorithm      steps                             kernels/ (.cpp for the CPU, .cu for the GPU)
=============  ================================  ==================================================
transforms     plan.py, backends/stockham.py     transform.cpp and .cu, twiddles.cu
products       crt.py, backends/convolution.py   products.cpp and .cu, pointwise.cpp and .cu
=============  ================================  ==================================================
"""

from modulon.field.prime_fields import BABYBEAR, GOLDILOCKS, KOALABEAR
from modulon.ntt.products import multiply
from modulon.ntt.transforms import extend, forward, inverse

__all__ = ["BABYBEAR", "GOLDILOCKS", "KOALABEAR", "extend", "forward", "inverse", "multiply"]
