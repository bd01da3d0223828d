"""Equivalence of formulas, the classes that it makes, and the catalogue of published ones."""
