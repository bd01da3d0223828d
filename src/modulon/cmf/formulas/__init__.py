"""Expressions and polynomial continued fractions."""
