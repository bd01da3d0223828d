"""The back end that builds the steps of a field."""
