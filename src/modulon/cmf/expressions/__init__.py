"""Expressions: their grammar, their values as rational functions or constants, and typesetting."""
