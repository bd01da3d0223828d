"""Running a command on every rank that a launcher started, so that it ends whatever happens."""

import io
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from modulon.cli.common import complain, describe

if TYPE_CHECKING:
    from modulon.parallel.executor import Team

_PATIENCE_SECONDS = 5.0  # for the other ranks to hear of an error and leave


class _Relayed(io.TextIOWrapper):
    """Open MPI gives each rank a terminal, even if the job's own output goes to a file."""

    def isatty(self) -> bool:
        return False


@contextmanager
def launched() -> Iterator["Team"]:
    """The ranks, or this process alone. Only the leader reports an error, wherever it arose."""
    from modulon.parallel import launcher
    from modulon.parallel.executor import Team
    from modulon.parallel.ranks import Ranks

    world = launcher.world()

    def watch(error: BaseException) -> None:
        threading.Thread(target=_abort_later, args=(world, error), daemon=True).start()

    if world is not None and isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.isatty():
        sys.stdout = _Relayed(sys.stdout.buffer, sys.stdout.encoding, line_buffering=True)
    team = Team() if world is None else Ranks(world, watch)
    try:
        with _unwinding_on_sigterm(), team:
            yield team
    except Exception:
        if team.leads:
            raise
        raise typer.Exit(1) from None


def _abort_later(world: Any, error: BaseException) -> None:
    """A rank that is stuck, or has not reached the search yet, must not keep the job alive."""
    time.sleep(_PATIENCE_SECONDS)
    cause = describe(error) if isinstance(error, Exception) else "interrupted"
    complain(f"rank {world.rank}: {cause}")
    sys.stderr.flush()
    time.sleep(0.2)  # the launcher drops what it has not forwarded by the abort
    signal.alarm(2)  # under srun, Abort may wait half a minute for a rank that is dead
    world.Abort(1)


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    def leave(number: int, frame: object) -> NoReturn:
        signal.signal(number, signal.SIG_DFL)
        sys.exit(128 + number)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
