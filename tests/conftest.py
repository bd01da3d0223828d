"""Fixtures that run one suite on every back end that is present.

MODULON_REQUIRE names, with commas, the devices and packages whose absence is a failure and not a
skip. MODULON_TEST_DEVICES keeps only the back ends that it names, such as "cuda,cpu-avx2".
"""

import os
from collections import Counter
from functools import cache

import pytest
from emulation import emulate
from hypothesis import HealthCheck, settings
from support import unavailable

from modulon.cli import main
from modulon.device import cpu, registry

settings.register_profile(
    "quick",
    max_examples=20,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

GPUS = ("opencl", "cuda", "hip")


def pytest_addoption(parser):
    parser.addoption(
        "--emulate",
        metavar="COMMAND",
        help="run the CPU kernels' tests through this command, a kernel runner under an emulator",
    )


def pytest_configure(config):
    if command := config.getoption("--emulate"):
        emulate(command)
        os.environ["MODULON_TEST_DEVICES"] = "cpu-neon"


@cache
def _back_ends():
    names = ["python", *(f"cpu-{isa}" for isa in cpu.isa_caps()), *GPUS]
    if wanted := os.environ.get("MODULON_TEST_DEVICES"):
        return [name for name in names if {name, name.partition("-")[0]} & {*wanted.split(",")}]
    return names


def pytest_generate_tests(metafunc):
    choices = {
        "device": _back_ends(),
        "fast_device": [name for name in _back_ends() if name != "python"],
        "gpu": [name for name in _back_ends() if name in GPUS],
    }
    for fixture, names in choices.items():
        if fixture in metafunc.fixturenames:
            metafunc.parametrize(fixture, names, indirect=True)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--emulate"):
        items[:] = [item for item in items if "cpu-neon" in item.name]


def pytest_terminal_summary(terminalreporter):
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count} skipped: {reason}")


def _select(name, monkeypatch):
    kind, _, isa = name.partition("-")
    found = registry.find(kind)
    if isinstance(found, str):
        unavailable(kind, found)
    if isa:
        monkeypatch.setenv("MODULON_ISA", isa)
    return kind


@pytest.fixture
def device(request, monkeypatch):
    """The name of each device in turn; the CPU comes once for each instruction set."""
    return _select(request.param, monkeypatch)


@pytest.fixture
def fast_device(request, monkeypatch):
    """`device` without the Python reference."""
    return _select(request.param, monkeypatch)


@pytest.fixture
def gpu(request, monkeypatch):
    """The name of each GPU back end in turn."""
    return _select(request.param, monkeypatch)


@pytest.fixture
def cli(capfd):
    """Runs the command line in this process, and returns (exit status, output, errors)."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return (stop.value.code or 0, *capfd.readouterr())

    return run
