"""Prime fields: Goldilocks, and the odd primes below 2**31.

`prime_fields` describes a field, and `elements` reads a caller's elements of one. The rest of the
package is arithmetic for other folders' kernels. In kernels/, .hpp and .cpp files are the CPU's,
and .cuh and .cu files the GPU's.

======================================  ===================  =========================
topic                                   Python               kernels
======================================  ===================  =========================
Goldilocks arithmetic                   goldilocks.py        goldilocks.hpp and .cuh
arithmetic modulo p < 2**31             modular.py           modular.hpp and .cuh
one interface to both kinds of field    prime_fields.py      prime_fields.hpp and .cuh
the range check                         backends/python.py   range.cpp and .cu
======================================  ===================  =========================
"""
