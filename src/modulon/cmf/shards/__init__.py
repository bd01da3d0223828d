"""The hyperplanes of a field, the shards between them, and the field's symmetries."""
