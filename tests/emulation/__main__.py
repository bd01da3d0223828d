"""Runs the CPU's self-test on a kernel runner, whose command line is the one argument."""

import sys

from emulation import emulate
from modulon.cli import main

emulate(sys.argv[1])
main(["selftest", "--device", "cpu"])
