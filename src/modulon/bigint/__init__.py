"""Integers of any length, as the rows of limbs that kernels take."""
