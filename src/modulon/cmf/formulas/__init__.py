"""Polynomial continued fractions."""
