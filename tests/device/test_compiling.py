"""Compiling in the background: what a launch does meanwhile, errors, the bar and the exit."""

import os
import signal
import subprocess
import sys
import threading
import uuid

import numpy as np
import pytest

from modulon import cmf
from modulon.cli.common import progress
from modulon.device import compiling, registry
from modulon.device.compiling import Compilation, StillCompiling, without_waiting
from modulon.device.program import Program

SEVEN = "KERNEL(1, 1) void seven(GLOBAL u32* word) {\n  *word = 7;\n}\n"


@pytest.fixture
def background(monkeypatch):
    monkeypatch.delenv("MODULON_COMPILE")
    monkeypatch.setattr(compiling, "_GRACE_SECONDS", 0)


@pytest.fixture
def held(gpu, background, monkeypatch):
    """Give a GPU without programs, whose compiler waits until its `release` is set."""
    device, release = registry.get(gpu), threading.Event()
    compile_now = device._compile
    monkeypatch.setattr(device, "_compile", lambda text: release.wait() and compile_now(text))
    monkeypatch.setattr(device, "release", release, raising=False)
    monkeypatch.setattr(device, "_programs", {})
    monkeypatch.setattr(device, "_compilations", {})
    yield device
    release.set()
    finish()


def finish():
    for ended in compiling._under_way.copy():
        ended.wait()


def launch(gpu, text):
    word = gpu.zeros(1, np.uint32)
    gpu.launch(Program("generated.cuh", generated=text), "seven", 1, 1, word=word)
    return gpu.download(word)[0]


def test_a_launch_is_refused_until_its_program_is_ready(held):
    with without_waiting():
        for _ in range(2):
            with pytest.raises(StillCompiling) as refusal:
                launch(held, SEVEN)
        assert (refusal.value.is_under_way(), compiling.is_compiling()) == (True, True)
        assert len(compiling._under_way) == 1
        held.release.set()
        finish()
        assert (refusal.value.is_under_way(), compiling.is_compiling()) == (False, False)
        assert launch(held, SEVEN) == 7


def test_programs_are_started_together_but_only_without_waiting(held):
    programs = [Program("generated.cuh", {"COPY": copy}, SEVEN) for copy in range(2)]
    held.compile_ahead(programs)
    assert not compiling._under_way
    with without_waiting():
        held.compile_ahead(programs)
        assert (len(compiling._under_way), held.is_ready(programs[0])) == (2, False)
    held.release.set()
    assert all(map(held.is_ready, programs))


def test_a_compilers_error_reaches_the_next_try(held):
    wrong = SEVEN.replace("7", name := f"unknown_{uuid.uuid4().hex}")
    with without_waiting():
        with pytest.raises(StillCompiling):
            launch(held, wrong)
        held.release.set()
        finish()
        with pytest.raises(Exception, match=name):
            launch(held, wrong)


def test_a_failure_in_the_background_is_not_held_against_a_later_launch(held, monkeypatch):
    def failing(text):
        raise OSError("the disk is full")

    with monkeypatch.context() as patch, without_waiting():
        patch.setattr(held, "_compile", failing)
        held.compile_ahead([Program("generated.cuh", generated=SEVEN)])
        finish()
    held.release.set()
    assert launch(held, SEVEN) == 7


def test_only_the_thread_that_asks_does_not_wait(background):
    found = []
    other = threading.Thread(target=lambda: found.append(Compilation(threading.get_ident).result()))
    with without_waiting():
        other.start()
        other.join()
    assert found == [other.ident]


def test_checks_and_timings_can_insist_on_waiting(background):
    with compiling.always_waiting(), without_waiting():
        assert Compilation(threading.get_ident).result() == threading.get_ident()


def test_the_environment_forces_waiting(monkeypatch):
    with without_waiting():
        assert Compilation(threading.get_ident).result() == threading.get_ident()
    monkeypatch.setenv("MODULON_COMPILE", "soon")
    with pytest.raises(ValueError, match="background or wait, not 'soon'"), without_waiting():
        pass


def test_the_gpu_takes_over_from_the_host(background):
    release = threading.Event()
    program = Compilation(lambda: release.wait() and "gpu")

    def on_host(run):
        if run.stop > 5:
            release.set()
            finish()
        return "host", run

    *first, last = compiling.on_gpu_when_ready(99, lambda run: (program.result(), run), on_host)
    assert ({where for where, _ in first}, last[0]) == ({"host"}, "gpu")
    assert [k for _, run in [*first, last] for k in range(99)[run]] == [*range(99)]


@pytest.mark.parametrize("keys", [{}, {"filter": True}])
def test_the_cores_finish_a_search_whose_kernels_never_arrive(held, keys, monkeypatch):
    monkeypatch.setattr(held, "_compile", lambda text: held.release.wait())
    monkeypatch.setattr("modulon.cmf.sweep.field_walks.LEAST_SMALL_WALKS", 1)
    grid = {"x": range(4), "y": range(3)}
    keys = {"start": {"x": 1, "y": 1}, "trajectory": grid, "depth": 40, "top": 3, **keys}
    expected = [*cmf.search("zeta3", device="cpu", **keys)]
    assert [*cmf.search("zeta3", device=held, **keys)] == expected
    assert (len(expected), compiling.is_compiling(), held._programs) == (3, True, {})


@pytest.mark.parametrize("is_compiling", [False, True])
def test_the_bar_says_when_kernels_are_compiling(background, monkeypatch, capsys, is_compiling):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")

    def draw():
        with progress("walking", 10):
            pass

    Compilation(draw).result() if is_compiling else draw()
    drawn = capsys.readouterr().err
    assert ("walking" in drawn, "compiling GPU kernels" in drawn) == (True, is_compiling)


SCRIPT = """
import signal, sys
from modulon.device import compiling
signal.signal(signal.SIGINT, signal.default_int_handler)
with compiling.without_waiting():
    build = lambda: print(open(0, "rb", 0).read(6).decode(), flush=True)
    compiling.Compilation(build).start_ahead()
"""


@pytest.mark.parametrize(
    ("ending", "status", "output"),
    [("compiled", 0, "cached\n"), ("skipped", 130, ""), ("interrupted", -signal.SIGINT, "")],
)
def test_the_exit_waits_for_the_compiler_but_not_after_ctrl_c(ending, status, output):
    script = SCRIPT + "raise KeyboardInterrupt" * (ending == "interrupted")
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"MODULON_COMPILE": "background"}
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, text=True, env=environment, **pipes) as process:
        assert ("Ctrl-C skips" in process.stderr.readline()) == (ending != "interrupted")
        if ending == "compiled":
            print("cached", file=process.stdin, flush=True)
        elif ending == "skipped":
            process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stdout.read()) == (status, output)
