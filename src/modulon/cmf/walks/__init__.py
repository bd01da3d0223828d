"""Exact products of a walk's steps, with their limits and deltas.

`steps.py` and `walk.py` say what a walk is. `measure.py` is the way in: it asks a back end for
p/q, asks `limits/` where the walk tends, and has `status.py` classify the result.

The reference for a product of steps is `cmf/reference.py`. The CPU multiplies the leaves of a
product tree in `kernels/products.cpp`, and the rest on FLINT in `product_tree.py`. The GPU kernels
are those of `modulon.rns.recurrences`.
"""
