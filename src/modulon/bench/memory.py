"""Measures peak memory, of a command on the host and of a call on a GPU."""

import os
import subprocess
import sys
import time
from collections.abc import Callable

from modulon.device.base import Device
from modulon.device.cupy_gpu import CupyGpu

WAITING = {"MODULON_COMPILE": "wait"}
"""A command's environment must have this, or the cores might do the work that is timed on a GPU."""

# A child's peak starts from its parent's size, so a small process stands between us and it.
_MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def command_cost(*arguments: object) -> tuple[str, float, int]:
    """Run ``modulon`` afresh, and return its output, its seconds and its peak resident bytes."""
    return python_cost("-m", "modulon", *arguments)


def python_cost(*arguments: object) -> tuple[str, float, int]:
    """Do as `command_cost` does, with any arguments to Python."""
    command = [sys.executable, "-S", "-c", _MEASURE, *map(str, arguments)]
    environment = os.environ | WAITING
    start = time.perf_counter()
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=environment)
    output, _, peak = done.stdout.rstrip().rpartition("\n")
    return output, time.perf_counter() - start, int(peak) * _RSS_UNIT


def peak_device_bytes(device: Device, work: Callable[[], object]) -> int | None:
    """Measure how far `work` grows a new CuPy pool, which bounds its peak. OpenCL cannot say."""
    if not isinstance(device, CupyGpu):
        return None
    pool = device.cupy.cuda.MemoryPool()
    with device.selected(), device.cupy.cuda.using_allocator(pool.malloc):
        work()
        device.wait_all()
        return int(pool.total_bytes())
