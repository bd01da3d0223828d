"""Residue number systems: exact big-integer arithmetic in word-size lanes."""
