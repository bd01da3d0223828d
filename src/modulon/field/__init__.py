"""Prime fields: Goldilocks, and the odd primes below 2**31.

`prime_fields` describes a field, and `elements` reads a caller's elements of one. The rest of the
package is arithmetic for other folders' kernels. In kernels/, .hpp and .cpp files are the CPU's,
and .cuh and .cu files the GPU's.

- Goldilocks arithmetic: goldilocks.py, and goldilocks.hpp and .cuh.
- Arithmetic modulo p < 2**31: modular.py, and modular.hpp and .cuh.
- One interface to both kinds of field: prime_fields.hpp and .cuh.
- The range check: backends/python.py, and range.cpp and .cu.
"""
