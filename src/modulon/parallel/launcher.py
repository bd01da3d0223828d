"""Telling from the environment whether this process is one of several MPI ranks."""

from __future__ import annotations

import faulthandler
import os
from typing import Any

from modulon.errors import InputError

# Slurm's comes last: under an mpiexec inside a job, it counts the launcher's own daemons.
_SIZE_VARIABLES = (
    "OMPI_COMM_WORLD_SIZE",
    "PMI_SIZE",
    "MV2_COMM_WORLD_SIZE",
    "SLURM_STEP_NUM_TASKS",
)
_START_SECONDS = 300.0  # thousands of ranks may take minutes to load Python from a shared disk


def world() -> Any:
    """MPI's world if a launcher started several ranks, or else None. MODULON_MPI overrules it."""
    choice = os.environ.get("MODULON_MPI", "")
    if choice not in ("", "0", "1"):
        raise InputError(f"MODULON_MPI is {choice!r}; it must be 0 or 1")
    sizes = (os.environ.get(name, "") for name in _SIZE_VARIABLES)
    n_started = next((int(size) for size in sizes if size.isdecimal()), 1)
    if choice == "0" or (n_started <= 1 and not choice):
        return None
    # If a rank ends before it has started MPI, MPICH keeps the others waiting, with the GIL held.
    faulthandler.dump_traceback_later(_START_SECONDS, exit=True, file=2)
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"ranks need mpi4py and an MPI library ({error}): install modulon's mpi extra, "
            "or set MODULON_MPI=0 if each process has a search of its own"
        ) from None
    finally:
        faulthandler.cancel_dump_traceback_later()
    if MPI.COMM_WORLD.size == 1 < n_started:
        raise InputError(
            f"{n_started} processes were started, but MPI does not connect them: use the launcher "
            f"of {MPI.get_vendor()[0]}, which mpi4py has loaded, or another srun --mpi; "
            "or set MODULON_MPI=0"
        )
    return MPI.COMM_WORLD
