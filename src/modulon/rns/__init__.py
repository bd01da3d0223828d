"""Residue number systems: exact big-integer arithmetic in word-size lanes."""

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
