"""The limit of a walk to any number of digits, however slowly the walk converges."""
