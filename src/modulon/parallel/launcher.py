"""Tells from the environment whether this process is one of several MPI ranks."""

from __future__ import annotations

import faulthandler
import os
from typing import TYPE_CHECKING

from modulon.errors import InputError

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

# These count the ranks. JSM is IBM's jsrun.
_LAUNCHER_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "JSM_NAMESPACE_SIZE")
_SCHEDULER_SIZES = ("SLURM_STEP_NUM_TASKS", "FLUX_JOB_SIZE")
# These only number this rank, as PMI_ID does under MPICH's mpiexec -pmi-port. PALS is HPE's
# mpiexec, and ALPS is Cray's aprun.
_RANK_NUMBERS = ("PMI_RANK", "PMIX_RANK", "PALS_RANKID", "ALPS_APP_PE")
# The first of these that is set decides. Schedulers come after the launchers that run inside their
# jobs, where they count the launcher's own daemons, and before what they set for a lone task too.
_VARIABLES = (*_LAUNCHER_SIZES, "PMI_ID", *_SCHEDULER_SIZES, *_RANK_NUMBERS)
_START_SECONDS = 300.0  # thousands of ranks may take minutes to load Python from a shared disk


def world() -> Intracomm | None:
    """Return MPI's world if a launcher started several ranks, or if MODULON_MPI asks for it."""
    choice = os.environ.get("MODULON_MPI", "")
    if choice not in ("", "0", "1"):
        raise InputError(f"MODULON_MPI is {choice!r}; it must be 0 or 1")
    n_started, is_exact = _started()
    if choice == "0" or (n_started <= 1 and is_exact and not choice):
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
            f"{n_started if is_exact else 'several'} processes were started, "
            "but MPI does not connect them: use the launcher "
            f"of {MPI.get_vendor()[0]}, which mpi4py has loaded, or another srun --mpi; "
            "or set MODULON_MPI=0"
        )
    return MPI.COMM_WORLD if MPI.COMM_WORLD.size > 1 or choice else None


def _started() -> tuple[int, bool]:
    """Return a lower bound on the number of processes started, and whether it is exact."""
    for name in _VARIABLES:
        if (number := _number(name)) is not None:
            if name in _LAUNCHER_SIZES + _SCHEDULER_SIZES:
                return number, True
            neighbours = _number("MPI_LOCALNRANKS") or _number("PALS_LOCAL_SIZE") or 1
            return max(number + 1, neighbours), False
    return 1, True


def _number(name: str) -> int | None:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else None
