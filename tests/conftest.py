"""Fixtures that run one suite on every back end that is present.

MODULON_REQUIRE names, with commas, the devices and packages whose absence is a failure and not a
skip; "vectors" stands for the public test vectors. MODULON_TEST_DEVICES keeps only the back ends
that it names, such as "cuda,cpu-avx2".
"""

import os
import signal
from collections import Counter
from functools import cache

import pytest
from emulation import emulate
from hypothesis import HealthCheck, settings
from support import SHARED_DATA, unavailable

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
# Only AES has kernels for AES-NI, so in these folders cpu-aesni would repeat cpu-portable.
FOLDERS_WITHOUT_AES = {"bigint", "cmf", "field", "hashes", "merkle", "ntt", "rns"}


def pytest_addoption(parser):
    parser.addoption(
        "--emulate",
        metavar="COMMAND",
        help="run the CPU kernels' tests through this command, a kernel runner under an emulator",
    )


def pytest_configure(config):
    # A shell's background job begins with SIGINT ignored, and the tests of Ctrl-C would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    os.environ["MODULON_COMPILE"] = "wait"  # or the cores would do the work meant for the kernels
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
    back_ends = _back_ends()
    if FOLDERS_WITHOUT_AES & {*metafunc.definition.nodeid.split("/")[:2]}:
        back_ends = [name for name in back_ends if name != "cpu-aesni"]
    choices = {
        "device": back_ends,
        "fast_device": [name for name in back_ends if name != "python"],
        "gpu": [name for name in back_ends if name in GPUS],
    }
    skip = pytest.mark.skip(reason="MODULON_TEST_DEVICES names no back end that the test runs on")
    for fixture, names in choices.items():
        if fixture in metafunc.fixturenames:
            metafunc.parametrize(fixture, names or [pytest.param(None, marks=skip)], indirect=True)


def pytest_collection_modifyitems(config, items):
    if config.getoption("--emulate"):
        items[:] = [item for item in items if "cpu-neon" in item.name]


def pytest_terminal_summary(terminalreporter):
    if lines := [*_left_out(), *_skipped(terminalreporter.stats.get("skipped", []))]:
        terminalreporter.section("not tested")
        terminalreporter.line("\n".join(lines))


def _left_out():
    """Describe the back ends for which no test was made, and which therefore count no skips."""
    if wanted := os.environ.get("MODULON_TEST_DEVICES"):
        yield f"MODULON_TEST_DEVICES leaves out every back end but {wanted}."
    built = {isa for _, isa, *_ in cpu.native().kernels()}
    if lacking := sorted(built - {*cpu.native().supported_isas()}):
        yield f"This processor cannot run the kernels for {', '.join(lacking)}."


def _skipped(reports):
    """Describe the skipped tests by reason. Missing vectors come last, where they are seen."""
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in reports)
    missing_sets = []
    for reason, count in reasons.most_common():
        if reason.startswith("vectors: "):
            missing_sets.append(f"{reason.removeprefix('vectors: ')} ({count} skipped)")
        else:
            yield f"{count} skipped: {reason}"
    if missing_sets:
        yield f"PUBLIC TEST VECTORS WERE NOT CHECKED: {', '.join(sorted(missing_sets))}."
        yield f"They are missing from {SHARED_DATA}. MODULON_REQUIRE=vectors makes that a failure."


def _select(name, monkeypatch):
    kind, _, isa = name.partition("-")
    found = registry.find(kind)
    if isinstance(found, str):
        unavailable(kind, found)
    for gpu in registry.gpus(kind):
        gpu.plans.clear()  # a test may lower a limit on which an earlier test's plan depends
    if isa:
        monkeypatch.setenv("MODULON_ISA", isa)
    return kind


@pytest.fixture
def device(request, monkeypatch):
    """Give the name of each device in turn. The CPU comes once for each instruction set."""
    return _select(request.param, monkeypatch)


@pytest.fixture
def fast_device(request, monkeypatch):
    """Give the name of each device in turn, except the Python reference."""
    return _select(request.param, monkeypatch)


@pytest.fixture
def gpu(request, monkeypatch):
    """Give the name of each GPU back end in turn."""
    return _select(request.param, monkeypatch)


@pytest.fixture
def cli(capfd):
    """Give a function that runs a command in this process and returns (status, output, errors)."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return (stop.value.code or 0, *capfd.readouterr())

    return run
