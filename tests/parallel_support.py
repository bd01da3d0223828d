"""Starting real commands and real ranks, and stopping them."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from support import unavailable

MODULON = [sys.executable, "-m", "modulon"]
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OPENBLAS_NUM_THREADS": "1",
}


def mpiexec(n_ranks):
    """The launcher's arguments; for one rank, none."""
    if n_ranks == 1:
        return []
    launcher = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")
    if not (launcher and find_spec("mpi4py")):
        unavailable("mpi", "mpi4py or mpiexec is not installed")
    return [launcher, "-n", n_ranks]


@contextmanager
def started(*command, environment=None, **options):
    with subprocess.Popen(
        [*map(str, command)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | ENVIRONMENT | (environment or {}),
        start_new_session=True,
        **{"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)} | options,
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)


def ended(process):
    """(status, output, errors). It returns only when every worker has closed its pipes too."""
    out, err = process.communicate(timeout=120)
    return process.returncode, out, err


def finished(*command, **options):
    with started(*command, **options) as process:
        return ended(process)


def wait_for_progress(process, path):
    """Until the file has rows, and differs from what it is now."""
    before = path.read_bytes() if path.exists() else b""
    while not path.exists() or (now := path.read_bytes()) == before or now.count(b"\n") < 2:
        assert process.poll() is None, ended(process)
        time.sleep(0.005)
