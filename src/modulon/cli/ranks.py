"""Runs a command on every rank that a launcher started, so that it ends whatever happens."""

import io
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer

from modulon.cli.common import complain, describe, unwinding_on_sigterm

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

    from modulon.parallel.executor import Executor

_ABORT_SECONDS = 5.0  # for the other ranks to hear of an error and leave


class _NotATerminal(io.TextIOWrapper):
    """Open MPI gives each rank a terminal, even if the job's own output goes to a file."""

    def isatty(self) -> bool:
        return False


@contextmanager
def launched() -> Iterator["Executor"]:
    """Give the executor of the ranks, or of this process alone. Only the root reports errors."""
    from modulon.parallel import launcher
    from modulon.parallel.executor import Executor
    from modulon.parallel.mpi_executor import MpiExecutor

    world = launcher.world()

    def watch(error: BaseException) -> None:
        threading.Thread(target=_abort_later, args=(world, error), daemon=True).start()

    if world is not None and isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.isatty():
        sys.stdout = _NotATerminal(sys.stdout.buffer, sys.stdout.encoding, line_buffering=True)
    executor = Executor() if world is None else MpiExecutor(world, watch)
    try:
        with unwinding_on_sigterm(), executor:
            yield executor
    except Exception:
        if executor.is_root:
            raise
        raise typer.Exit(1) from None


def _abort_later(world: "Intracomm", error: BaseException) -> None:
    """A rank that is stuck, or has not reached the search yet, must not keep the job alive."""
    time.sleep(_ABORT_SECONDS)
    cause = describe(error) if isinstance(error, Exception) else "interrupted"
    complain(f"rank {world.rank}: {cause}")
    sys.stderr.flush()
    time.sleep(0.2)  # the launcher drops what it has not forwarded by the abort
    signal.alarm(2)  # under srun, Abort may wait half a minute for a rank that is dead
    world.Abort(1)
