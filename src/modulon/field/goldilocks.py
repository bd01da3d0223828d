"""The constants of the Goldilocks field."""

P = 2**64 - 2**32 + 1
GENERATOR = 7
MONTGOMERY_R = 2**64 % P

TWO_ADIC_ROOTS = {"winterfell": 7277203076849721926, "plonky3": 1753635133440165772}
"""Each convention's root of unity of order 2**32. Plonky3's is a power of the generator."""
