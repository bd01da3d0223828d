"""Real ranks on this machine."""

import json
import sys
from pathlib import Path

import pytest
from parallel_support import MODULON, finished, mpiexec
from support import ROOT, unavailable

from modulon import cmf
from modulon.device import registry

SEARCH = ["search", ROOT / "examples/zeta3.toml", "--depth", 50]
TWO_DEVICES = {"POCL_DEVICES": "pthread pthread"}


def test_the_library_on_three_ranks():
    script = Path(__file__).with_name("library_on_ranks.py")
    status, out, err = finished(*mpiexec(3), sys.executable, "-m", "mpi4py", script)
    assert (status, out.count("passed")) == (0, 3), err


def test_the_command_prints_and_writes_the_same_on_ranks(cli, tmp_path):
    _, table, _ = cli(*SEARCH, "-o", tmp_path / "one.csv")
    status, out, err = finished(*mpiexec(3), *MODULON, *SEARCH, "-o", tmp_path / "three.csv")
    assert (status, out) == (0, table), err
    assert (tmp_path / "three.csv").read_bytes() == (tmp_path / "one.csv").read_bytes()


def test_ranks_that_meet_at_a_port_share_one_search(cli):
    launcher, *count = mpiexec(2)
    if "HYDRA" not in finished(launcher, "--version")[1]:
        pytest.skip("-pmi-port is an option of MPICH's mpiexec")
    status, out, err = finished(launcher, "-pmi-port", *count, *MODULON, *SEARCH)
    assert (status, out) == (0, cli(*SEARCH)[1]), err


def test_an_error_on_one_rank_is_reported_once():
    odd_one = ":", "-n", 1, *MODULON, "search", "absent.toml"
    status, out, err = finished(*mpiexec(2), *MODULON, *SEARCH, *odd_one)
    [message] = [line for line in err.splitlines() if line.startswith("modulon")]
    assert (bool(status), out) == (True, "")
    assert "rank 2" in message
    assert "absent.toml" in message


def test_a_stuck_rank_does_not_keep_a_failed_job_alive():
    script = """if True:
        import time
        from modulon.cli import ranks
        ranks._ABORT_SECONDS = 0.1
        with ranks.launched() as executor:
            if executor.is_root:
                time.sleep(1000)
            raise OSError("no luck")
    """
    status, _, err = finished(*mpiexec(2), sys.executable, "-c", script)
    assert status != 0
    assert "modulon: rank 1: no luck" in err


def test_a_rank_that_never_starts_mpi_does_not_keep_the_job_alive():
    script = "from modulon.parallel import launcher as l; l._START_SECONDS = 0.5; l.world()"
    launcher, *_ = mpiexec(2)
    assert finished(launcher, "-n", 1, sys.executable, "-c", script, ":", "-n", 1, "false")[0] != 0


def test_a_launcher_that_does_not_connect_its_processes_is_named():
    mpiexec(2)
    status, _, err = finished(*MODULON, *SEARCH, environment={"MV2_COMM_WORLD_SIZE": "4"})
    assert status == 1
    assert "4 processes were started, but MPI does not connect them" in err


def test_ranks_without_mpi4py_are_refused(cli, monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "2")
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    status, _, err = cli(*SEARCH)
    assert status == 1
    assert "mpi extra" in err


def test_comm_must_be_a_communicator():
    with pytest.raises(TypeError, match="comm must be"):
        cmf.search("zeta3", start=(1, 1), trajectory=(1, 1), comm="world")


@pytest.mark.parametrize("n_ranks", [1, 2])
def test_two_opencl_devices_share_a_search(n_ranks):
    if isinstance(reason := registry.find("opencl"), str):
        unavailable("opencl", reason)
    script = """if True:
        import json, sys
        from modulon import cmf
        from modulon.cmf.sweep.strategies.every_row import EveryRow
        from modulon.cmf.walks.backends.gpu import GpuBackend
        from modulon.device import registry
        from modulon.parallel import launcher

        used, evaluate, comm = set(), EveryRow.evaluate, launcher.world()
        GpuBackend.job_batch_size = lambda *_: 2
        EveryRow.evaluate = lambda self, *rest: used.add(str(self._device)) or evaluate(self, *rest)
        pocl = [str(d) for d in registry.find("opencl") if d.target.on_cpu]
        device = "opencl:all" if pocl == ["opencl", "opencl:1"] else (pocl := pocl[:2])
        rows = list(cmf.search(**json.loads(sys.argv[1]), device=device, comm=comm))
        used = comm.gather(sorted(used)) if comm else [[name] for name in sorted(used)]
        if rows:
            print(json.dumps([[[name] for name in pocl], used, rows]))
    """
    keys = {"family": {"a": "2n + c", "b": "n^2"}, "coefficients": {"c": [*range(1, 9)]}}
    keys["depth"] = 40
    command = *mpiexec(n_ranks), sys.executable, "-c", script, json.dumps(keys)
    status, out, err = finished(*command, environment=TWO_DEVICES)
    assert status == 0, err
    present, used, rows = json.loads(out)
    assert used == present
    assert len(used) == 2
    assert rows == list(cmf.search(**keys))
