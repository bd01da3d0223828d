"""A search's output is that of an undisturbed run, whatever happens on the way."""

import errno
import fcntl
import json
import os
import random
import resource
import signal
import subprocess
import sys

import pytest
from parallel_support import MODULON, ended, finished, mpiexec, started, wait_for_progress

from modulon.cmf.sweep import strategies
from modulon.cmf.sweep.backends.cpu import CpuBackend
from modulon.cmf.sweep.fingerprint import fingerprint
from modulon.cmf.sweep.outputs import output
from modulon.cmf.sweep.plan import Plan
from modulon.io import locked_file

SMALL = 'field = "zeta3"\ndepth = 30\nstart = "starts.csv"\ntrajectory = [[0, 0], [1, 1], [2, 1]]\n'
LONG = """
family = { a = "34n^3 + 51n^2 + c*n + 5", b = "-n^6" }
coefficients = { c = { from = 1, to = 160 } }
depth = 40
constants = []
"""
# The command, with walks that take their time without using a processor.
SLOWED = """if True:
    import time
    from modulon.cli import main
    from modulon.cmf.sweep import strategies
    from modulon.cmf.sweep.outputs import output

    output._SAVE_SECONDS = output._WORK_PER_SAVE = 0
    evaluate = strategies.evaluate
    strategies.evaluate = lambda *a: time.sleep(len(a[1]) / 10) or evaluate(*a)
    main()
"""
FORMS = [("o.jsonl", []), ("o.csv", []), ("o.jsonl", ["--top", 3]), ("o.tsv", ["--top", 3])]


@pytest.fixture(autouse=True)
def searches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MODULON_THREADS", "2")
    (tmp_path / "small.toml").write_text(SMALL)
    (tmp_path / "long.toml").write_text(LONG)
    (tmp_path / "starts.csv").write_text('x,y\n1,1\n"=oops; -1",1\n1/2,1\n')


@pytest.mark.parametrize(("name", "top"), FORMS)
def test_a_file_cut_anywhere_is_finished(cli, tmp_path, name, top):
    command, path = ["search", "small.toml", "-o", name, *top], tmp_path / name
    _, table, _ = cli(*command)
    whole = path.read_bytes()
    ends = [k for k, byte in enumerate(whole) if byte == ord("\n")]
    for size in (0, 9, ends[0] - 1, ends[0], ends[0] + 1, ends[1] + 1, ends[-2] + 9, ends[-1]):
        path.write_bytes(whole[:size])
        assert cli(*command)[:2] == (0, table)
        assert path.read_bytes() == whole
    for damaged in (
        whole[:-9] + b"\n",
        whole + b'{"ind',
        whole[: ends[1]] + bytes(9) + whole[-99:],
    ):
        path.write_bytes(damaged)
        assert cli(*command)[:2] == (0, table)
        assert path.read_bytes() == whole


@pytest.mark.parametrize(("name", "top"), FORMS)
def test_saved_walks_are_not_done_again(cli, tmp_path, monkeypatch, name, top):
    monkeypatch.setenv("MODULON_THREADS", "1")
    monkeypatch.setattr(output, "_SAVE_SECONDS", 0)
    monkeypatch.setattr(output, "_WORK_PER_SAVE", 0)
    monkeypatch.setattr(CpuBackend, "exact_batch_sizes", lambda *_: (1, 1))
    monkeypatch.setattr(CpuBackend, "direction_batch_sizes", lambda *_: (1, 1))
    command, evaluate, walked = ["search", "small.toml", "--json", *top], strategies.evaluate, []
    _, rows, _ = cli(*command, "-o", f"whole-{name}")

    def fail_once(strategy, batch, threshold):
        walked.extend(batch)
        if len(walked) == 6:
            raise MemoryError
        return evaluate(strategy, batch, threshold)

    monkeypatch.setattr(strategies, "evaluate", fail_once)
    assert cli(*command, "-o", name)[0] == 1
    for n_done in (5, 9):
        status, out, err = cli(*command, "-o", name)
        assert (status, out) == (0, rows)
        assert f"already has {n_done} of the 9 walks" in err
    assert walked == [0, 1, 2, 3, 4, 5, 5, 6, 7, 8]
    assert (tmp_path / name).read_bytes() == (tmp_path / f"whole-{name}").read_bytes()


@pytest.mark.parametrize(
    ("top", "stops"),
    [
        ([], [(1, signal.SIGKILL), (1, signal.SIGINT)]),
        (["--top", 5], [(1, signal.SIGTERM), (1, signal.SIGKILL)]),
        ([], [(3, signal.SIGTERM), (2, signal.SIGKILL)]),
        (["--top", 5], [(2, signal.SIGINT)]),
    ],
)
def test_real_kills_with_any_number_of_ranks(cli, tmp_path, top, stops):
    command, path = ["search", "long.toml", *top, "-o"], tmp_path / "o.jsonl"
    _, table, _ = cli(*command, "whole.jsonl")
    for n_ranks, stop in stops:
        with started(*mpiexec(n_ranks), sys.executable, "-c", SLOWED, *command, path) as process:
            wait_for_progress(process, path)
            process.send_signal(stop)
            status, out, err = ended(process)
        assert "160 walks" not in out
        assert "Traceback" not in err
        if n_ranks == 1 and stop != signal.SIGKILL:
            assert status == 128 + stop
            assert "the same command will resume" in err
    status, out, err = cli(*command, path)
    assert (status, out) == (0, table)
    assert "already has" in err
    assert path.read_bytes() == (tmp_path / "whole.jsonl").read_bytes()
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("top", [[], ["--top", 50]])
def test_a_full_disk_leaves_whole_lines(cli, tmp_path, top):
    command = ["search", "long.toml", *top, "-o"]
    cli(*command, "whole.jsonl")
    status, _, err = finished(
        *MODULON,
        *(*command, "o.jsonl"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
    )
    assert (status, err) == (1, "modulon: o.jsonl: File too large\n")
    assert len([*map(json.loads, (tmp_path / "o.jsonl").read_text().splitlines())]) > 1
    assert not list(tmp_path.glob(".*"))
    assert cli(*command, "o.jsonl")[0] == 0
    assert (tmp_path / "o.jsonl").read_bytes() == (tmp_path / "whole.jsonl").read_bytes()


def test_a_file_that_is_being_written_is_refused(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(locked_file, "_GRACE_SECONDS", 0)
    command, path = ["search", "long.toml", "--top", 5, "-o", "o.jsonl"], tmp_path / "o.jsonl"
    with started(sys.executable, "-c", SLOWED, *command) as process:
        wait_for_progress(process, path)  # by now it has put a new file in the first one's place
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        before = path.read_bytes()
        for more in ([], ["--overwrite"]):
            assert cli(*command, *more) == (1, "", "modulon: another process is writing o.jsonl\n")
        assert path.read_bytes() == before


@pytest.mark.parametrize("name", ["o.jsonl", "o.csv"])
def test_other_files_are_refused_and_left_untouched(cli, tmp_path, name):
    command, path = ["search", "small.toml", "-o", name], tmp_path / name
    cli(*command, "--depth", 31)
    other = path.read_bytes()
    assert cli(*command, "--overwrite")[0] == 0
    whole = path.read_bytes()
    header, *rows = whole.splitlines(keepends=True)
    for content, cause in [
        (other, "a different search"),
        (b"my notes", "not the output of a search"),
        (whole.replace(b'"version": 1', b'"version": 4').replace(b"n=1", b"n=4"), "version 4"),
        (b"\xef\xbb\xbf" + whole, "changed by another program"),
        (b"".join([header, *rows[::-1]]), "line 2: walk 8 does not belong"),
        (whole + other, "line 11"),
    ]:
        path.write_bytes(content)
        status, _, err = cli(*command)
        assert (status, cause in err, path.read_bytes()) == (1, True, content), err
    (tmp_path / "f.csv").write_text("a,b\nn,1\n")
    assert "results of a search" in cli("delta", "f.csv", "-o", name)[2]
    (tmp_path / "copy").write_bytes(whole)
    assert "results of a search" in cli("report", "copy", "-o", name)[2]


@pytest.mark.parametrize(("name", "top"), FORMS)
def test_damaged_files_never_give_a_traceback(cli, tmp_path, name, top):
    command, path = ["search", "small.toml", "-o", name, *top], tmp_path / name
    cli(*command)
    whole, dice = path.read_bytes(), random.Random(1)
    insertions = [b"", b"\n", b"\r", b",", b"\t", b'"', b"-", b"=", b"\xff", b"null", b"9" * 400]
    for _ in range(25):
        at = dice.randrange(len(whole))
        damaged = whole[:at] + dice.choice(insertions) + whole[at + dice.randrange(4) :]
        path.write_bytes(damaged)
        status, _, err = cli(*command)
        assert status == 0 or ("--overwrite" in err and path.read_bytes() == damaged)


def test_a_file_system_without_locks_gets_a_warning(cli, monkeypatch):
    def lockf(*_):
        raise OSError(errno.ENOSYS, "not implemented")

    monkeypatch.setattr(fcntl, "lockf", lockf)
    with pytest.warns(RuntimeWarning, match="without locks"):
        assert cli("search", "small.toml", "-o", "o.jsonl")[0] == 0


def test_a_pipe_is_written_straight_through(cli, tmp_path):
    cli("search", "small.toml", "--top", 2, "-o", "o.jsonl")
    os.mkfifo("pipe")
    with subprocess.Popen(["cat", "pipe"], stdout=subprocess.PIPE) as reader:
        assert cli("search", "small.toml", "--top", 2, "-o", "pipe")[0] == 0
        assert reader.stdout.read() == (tmp_path / "o.jsonl").read_bytes()


def test_standard_output_by_its_name_gets_the_rows_alone(cli, tmp_path):
    cli("search", "small.toml", "-o", "o.jsonl")
    with (tmp_path / "redirected").open("wb") as file:
        command = [*MODULON, "search", "small.toml", "-o", "/dev/stdout"]
        subprocess.run(command, stdout=file, stderr=subprocess.DEVNULL, check=True)
    assert (tmp_path / "redirected").read_bytes() == (tmp_path / "o.jsonl").read_bytes()


def test_the_fingerprint_follows_all_that_decides_the_rows(tmp_path):
    keys = {"field": "zeta3", "start": "starts.csv", "trajectory": {"each": range(3)}}
    changes = [
        {},
        *({"depth": 9}, {"top": 1}, {"limit": "pi"}, {"target": "pi"}, {"constants": []}),
        *({"filter": True}, {"filter": {"near": "pi"}}, {"filter": {"depth": 9}}),
        *({"sample": 5}, {"sample": 5, "seed": 1}, {"field": "e"}, {"column": 0}),
        *({"trajectory": {"each": range(1, 4)}}, {"trajectory": {"each": [0, 1, 3]}}),
    ]
    found = [fingerprint(Plan.of(keys | change)) for change in changes]
    (tmp_path / "starts.csv").write_text("x,y\n1,1\noops,1\n1/3,1\n")
    assert len({*found, fingerprint(Plan.of(keys))}) == len(changes) + 1
    # Files of version 1 hold these values: if they change, no such file can be resumed.
    assert found[0] == "c2ab530f783431871d35f97b"
