"""Real constants, and the integer relations that name a limit in terms of them."""
