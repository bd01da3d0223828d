"""Proofs, traces and lists of roots, as they are stored in files."""
