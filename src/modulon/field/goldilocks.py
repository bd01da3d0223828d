"""The Goldilocks field's constants."""

P = 2**64 - 2**32 + 1
GENERATOR = 7
MONTGOMERY_R = 2**64 % P
