"""The scalar recurrence of a walk, and the continued fraction of a 2 x 2 one."""
