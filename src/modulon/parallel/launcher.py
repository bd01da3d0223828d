"""Tells from the environment whether this process is one of several MPI ranks."""

from __future__ import annotations

import faulthandler
import os
from typing import TYPE_CHECKING

from modulon.errors import InputError

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

_COUNTS = "counts the ranks"
_NUMBERS = "numbers this rank"
# The first of these that is set decides. Schedulers come after the launchers that run inside their
# jobs, where they count the launcher's own daemons, and before what they set for a lone task too.
_VARIABLES = {
    "OMPI_COMM_WORLD_SIZE": _COUNTS,
    "PMI_SIZE": _COUNTS,
    "MV2_COMM_WORLD_SIZE": _COUNTS,
    "JSM_NAMESPACE_SIZE": _COUNTS,  # IBM's jsrun
    "PMI_ID": _NUMBERS,  # MPICH's mpiexec -pmi-port
    "SLURM_STEP_NUM_TASKS": _COUNTS,
    "FLUX_JOB_SIZE": _COUNTS,
    "PMI_RANK": _NUMBERS,
    "PMIX_RANK": _NUMBERS,
    "PALS_RANKID": _NUMBERS,  # HPE's mpiexec
    "ALPS_APP_PE": _NUMBERS,  # Cray's aprun
}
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
    for name, meaning in _VARIABLES.items():
        if (number := _number(name)) is not None:
            if meaning == _COUNTS:
                return number, True
            neighbours = _number("MPI_LOCALNRANKS") or _number("PALS_LOCAL_SIZE") or 1
            return max(number + 1, neighbours), False
    return 1, True


def _number(name: str) -> int | None:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else None
