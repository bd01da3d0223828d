"""Conservative matrix fields."""
