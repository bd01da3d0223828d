"""Whether a walk converges, and bounds on its limit."""
