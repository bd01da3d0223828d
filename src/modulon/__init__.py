"""Exact arithmetic at hardware speed."""
