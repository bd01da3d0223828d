"""What a search reads: its keys, fields, formulas and positions."""
