"""Bytecode programs that compute matrices, and their walks in residues."""
