"""Finds the trajectories through a field that have the best limiting delta: `best_directions`.

estimates.py works out the limiting delta of one walk in milliseconds, from its eigenvalues
(spectrum.py) and a sum over primes (primes.py), and checks it against a deep walk (samples.py).
ascent.py chooses the trajectories to try from those of regions.py, and standings.py ranks them.
docs/search/directions.md explains the method.
"""

from modulon.cmf.directions.best import best_directions

__all__ = ["best_directions"]
