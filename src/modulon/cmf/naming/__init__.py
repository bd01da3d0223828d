"""The integer relations that name a limit in terms of constants.

`kernels/screen.cpp` rules most relations out before LLL runs, and `backends/cpu.py` launches it.
"""
