"""Walks in doubles, for the float pass. Every device gives the same bits."""
