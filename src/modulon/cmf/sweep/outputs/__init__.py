"""What a search writes: its rows, in their order and their formats."""
