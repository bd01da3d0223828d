"""Multiply a batch of matrices modulo 32 primes. Usage: python rns_gemm.py [DEVICE]"""

import sys

import numpy as np

import modulon
from modulon import rns

device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
basis = rns.Basis.standard(32)
primes = np.array(basis.primes).reshape(-1, 1, 1, 1)
a, b = np.random.default_rng(1).integers(0, primes, (2, 32, 1000, 6, 6)).astype(np.uint32)

product = basis.matmul(modulon.to_device(a, device), modulon.to_device(b, device))
print(f"{product.shape} by {modulon.last_kernel()}")

expected = a[:, :10].astype(object) @ b[:, :10].astype(object) % primes
print("agrees with Python's integers:", (modulon.to_host(product)[:, :10] == expected).all())
