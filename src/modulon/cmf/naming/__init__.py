"""The integer relations that name a limit in terms of constants."""
