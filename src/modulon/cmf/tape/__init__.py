"""Straight-line code that computes the steps of a field or a formula."""
