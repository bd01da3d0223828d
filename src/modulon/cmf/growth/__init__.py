"""How a walk behaves in the limit: its convergence, factorial reduction and limiting delta."""

# classes.py          the class of convergence and the exact rate, from leading terms
# reference.py        the test of factorial reduction by primes, in Python integers
# kernels/            the same test for CPUs and GPUs, launched by backends/
# screen.py           that test on many formulas at once, for searches
# reduction.py        the whole test of one formula
# denominators.py     the measured growth of the reduced q
# limiting_delta.py   the limit of delta in each class
# asymptotics.py      all of these for one walk
