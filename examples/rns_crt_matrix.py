"""Take a big-integer matrix to residues and back. Usage: python rns_crt_matrix.py [DEVICE]"""

import sys

import numpy as np

from modulon import rns

device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
matrix = np.array([[3**300, -(7**150)], [-1, 2**499]], dtype=object)

# An entry of the square is a sum of two products of 500-bit numbers.
basis = rns.Basis.for_bits(500 + 500 + 1)
residues = basis.encode(matrix, device=device)
print(basis, "gives residues of shape", residues.shape)
print("round trip:", (basis.decode(residues, device=device) == matrix).all())

square = basis.matmul(residues, residues, device=device)
print("signs:", basis.sign(square, device=device).tolist())
print("digits:", (basis.log_magnitude(square, device=device) / np.log(10)).round(1).tolist())
print("exact square:", (basis.decode(square, device=device) == matrix @ matrix).all())

try:
    rns.Basis.standard(4).encode(matrix)
except ValueError as error:
    print("a short basis:", error)
