"""Where work runs, and how arrays get there. Nothing here knows an algorithm."""
