"""How a walk behaves in the limit: its convergence, factorial reduction and limiting delta."""
