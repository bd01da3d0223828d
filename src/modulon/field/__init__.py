"""Goldilocks and word-size modular arithmetic: Python, SIMD and GPU primitives."""
