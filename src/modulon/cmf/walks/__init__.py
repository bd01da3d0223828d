"""Exact products of a walk's steps, with their limits and deltas."""
