"""Residue number systems: exact big-integer arithmetic in word-size lanes."""

# reference.py defines each algorithm in Python integers, backends/ runs it on each kind of device,
# and kernels/ holds the sources:
#
#   algorithm                  arguments checked in   CPU kernel         GPU kernel
#   elementwise arithmetic     arithmetic.py          elementwise.cpp    elementwise.cu
#   matrix products            arithmetic.py          gemm.cpp           gemm_{small,large}.cu
#   encoding and decoding      conversions.py         crt.cpp            crt.cu, crt_tensor.cu
#   mixed-radix digits         conversions.py         garner.cpp         garner.cu
#   signs, logarithms, ratios  conversions.py         estimate.cpp       estimate.cu
#   walks                      programs/walks.py      residue_walk.cpp   residue_walk.cu
#   scores of walks            programs/walks.py      float_walk.cpp     float_walk.cu
#
# integers.py multiplies matrices of Python integers with these. Top-k is in device/top_k.py.
# recurrences/ multiplies out long recurrences exactly on a GPU.

from modulon.rns.basis import Basis
from modulon.rns.compat import (
    HAS_NATIVE,
    add_mod,
    generate_primes,
    inv_mod,
    mul_mod,
    pow_mod,
    run_walk,
    select_topk,
    sub_mod,
)
from modulon.rns.integers import chain, matmul
from modulon.rns.output import write_csv, write_jsonl
from modulon.rns.programs.best_walks import walk_top_k
from modulon.rns.programs.bytecode import Instruction, OpCodes, Program, disassemble
from modulon.rns.programs.compiler import compile_matrix
from modulon.rns.programs.walks import Evaluation, Walks, evaluate, walk
from modulon.rns.ranking import top_k

__all__ = [
    "HAS_NATIVE",
    "Basis",
    "Evaluation",
    "Instruction",
    "OpCodes",
    "Program",
    "Walks",
    "add_mod",
    "chain",
    "compile_matrix",
    "disassemble",
    "evaluate",
    "generate_primes",
    "inv_mod",
    "matmul",
    "mul_mod",
    "pow_mod",
    "run_walk",
    "select_topk",
    "sub_mod",
    "top_k",
    "walk",
    "walk_top_k",
    "write_csv",
    "write_jsonl",
]
