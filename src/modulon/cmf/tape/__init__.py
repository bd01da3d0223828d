"""Tapes: straight-line code that computes the steps of a field or a formula.

recording.py records a tape, with the arithmetic of circuit.py and in the layout of tape.py.
kernels/tape.h declares that layout to the kernels that run a tape, such as those of `cmf/floats`.
"""
