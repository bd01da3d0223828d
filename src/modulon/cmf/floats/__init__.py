"""Walks in doubles, with a proven bound on their errors. Every device gives the same bits.

`engine.run` runs a tape (`cmf/tape`) for a batch of walks. The reference is reference.py, on
double_word.py. The CPU kernel is kernels/walk.cpp and the GPU kernel is kernels/walk.cu; both
compile the algorithm in kernels/walk.h.
"""
