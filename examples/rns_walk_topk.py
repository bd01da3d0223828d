"""Compile Apery's recurrence, walk it from 500 shifts, and write the best five to hits.jsonl.

Usage: python rns_walk_topk.py [DEVICE]
"""

import sys

import numpy as np
import sympy

import modulon
from modulon import rns

device = sys.argv[1] if len(sys.argv) > 1 else "cpu"
n = sympy.Symbol("n")
step = sympy.Matrix([[0, -(n**6)], [1, 34 * n**3 + 51 * n**2 + 27 * n + 5]])
program = rns.compile_matrix(step, [n])
print(rns.disassemble(program))

shifts = np.arange(1, 501).reshape(-1, 1)
walks = rns.walk(program, modulon.to_device(shifts, device), direction=[1], depth=50)
print("sized its own", walks.basis)

# The walks whose products grow least.
best = modulon.to_host(rns.top_k(walks.log_norms[1], 5, alive=walks.alive))
log_norms = modulon.to_host(walks.log_norms[1])
rns.write_jsonl("hits.jsonl", {"name": "Apery", "shift": shifts[best], "log_norm": log_norms[best]})

(_, top), (_, bottom) = walks.integers()[best[0]]
print(f"from shift {shifts[best[0], 0]}, zeta(3) = {6 * bottom / (top + 5 * bottom)}")
