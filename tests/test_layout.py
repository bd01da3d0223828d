"""The rules of the source's layout, which docs/developers/architecture.md explains."""

import ast
import graphlib
import re
from functools import cache
from pathlib import PurePosixPath

import pytest
from support import ROOT

SOURCE = ROOT / "src" / "modulon"

# Each part may import only those on later lines.
LAYERS = """
    __main__
    cli
    bench selftest
    merkle cmf
    hashes ntt aes rns
    field bigint parallel
    device
    io
    arguments
    errors
"""
DEPTH = {
    name: depth for depth, line in enumerate(LAYERS.strip().splitlines()) for name in line.split()
}
HOMES = ("hashes", "ntt", "aes", "rns")
# Timing or checking each device in turn is the whole job of bench and selftest.
MAY_ASK_THE_DEVICE = {"backends", "device", "bench", "selftest"}
RUNTIMES = {
    f"modulon.device.{name}" for name in ("cpu", "gpu", "cupy_gpu", "opencl_gpu", "program")
}
DEVICE_KINDS = {"cpu", "cuda", "hip", "opencl", "python"}
DEVICE_MEMBERS = {"launch", "launcher", "on_cpu", "has_fp64", "multiprocessors"}


@cache
def modules():
    """Each module's dotted name and its syntax tree."""
    found = {}
    for path in sorted(SOURCE.rglob("*.py")):
        parts = path.relative_to(SOURCE.parent).with_suffix("").parts
        found[".".join(parts).removesuffix(".__init__")] = ast.parse(path.read_text())
    return found


def nodes(tree, *, run_time_only):
    for node in ast.iter_child_nodes(tree):
        for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
        if not (for_types and run_time_only):
            yield node
            yield from nodes(node, run_time_only=run_time_only)


def imports(tree, *, run_time_only=False):
    """The modules of ours that a module imports, those inside its functions too."""
    found = set()
    for node in nodes(tree, run_time_only=run_time_only):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in modules() else node.module for name in inner}
    return found & modules().keys()


def points_down(part, other):
    return part == other or DEPTH[other] > DEPTH[part]


def questions_about_the_device(tree):
    """Text for each place where a module learns the kind of a device, or launches a kernel."""
    yield from imports(tree) & RUNTIMES
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and "PYTHON" in (alias.name for alias in node.names):
            yield "PYTHON"
        elif isinstance(node, ast.Attribute):
            text = ast.unparse(node)
            if node.attr in DEVICE_MEMBERS or re.search(r"(device|gpu|home)\w*\.kind$", text):
                yield text
        elif isinstance(node, ast.Compare):
            constants = {x.value for x in ast.walk(node) if isinstance(x, ast.Constant)}
            if constants & DEVICE_KINDS:
                yield ast.unparse(node)


def test_imports_point_down():
    upward = [
        (name, other)
        for name, tree in modules().items()
        for other in imports(tree)
        if "." in name and "." in other and not points_down(name.split(".")[1], other.split(".")[1])
    ]
    assert not upward


def test_includes_point_down():
    includes = [
        (path.relative_to(SOURCE), PurePosixPath(header))
        for path in SOURCE.rglob("*")
        if path.suffix in (".cu", ".cuh", ".cpp", ".hpp", ".h")
        for header in re.findall(r'#include "(\w+/.*)"', path.read_text())
    ]
    assert includes
    assert not [pair for pair in includes if not points_down(*(path.parts[0] for path in pair))]


def test_there_is_no_cycle_of_imports():
    graph = {name: imports(tree, run_time_only=True) - {name} for name, tree in modules().items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


@pytest.mark.parametrize("part", sorted(DEPTH.keys() - MAY_ASK_THE_DEVICE))
def test_only_back_ends_ask_what_the_device_is(part):
    asked = [
        (name, question)
        for name, tree in modules().items()
        if name.split(".")[1:2] == [part] and "backends" not in name.split(".")
        for question in questions_about_the_device(tree)
    ]
    assert not asked


@pytest.mark.parametrize(
    "text",
    [
        "from modulon.device.gpu import Gpu",
        "from modulon.device import cpu",
        "from modulon.device.base import PYTHON",
        "slow = call.device.kind",
        "if str(where) in ('cuda', 'hip'): pass",
        "array.device.launch(program, 'name', 1, 1)",
    ],
)
def test_each_way_of_asking_is_noticed(text):
    assert list(questions_about_the_device(ast.parse(text)))


@pytest.mark.parametrize("home", HOMES)
def test_every_home_has_one_shape(home):
    backends = (f"backends/{name}.py" for name in ("protocol", "cpu", "gpu", "python"))
    assert [
        name for name in ("reference.py", *backends) if not (SOURCE / home / name).exists()
    ] == []
    assert "picker(" in (SOURCE / home / "backends" / "__init__.py").read_text()
    assert {".cpp", ".cu"} <= {path.suffix for path in (SOURCE / home / "kernels").iterdir()}


def test_native_sources_are_in_kernel_folders():
    sources = [
        path for path in SOURCE.rglob("*") if re.fullmatch(r"\.(cuh?|[ch]pp|h)", path.suffix)
    ]
    assert {path.parent.name for path in sources} == {"kernels", "native"}


def test_test_folders_mirror_the_source():
    tests = ROOT / "tests"
    folders = {path.parent.relative_to(tests) for path in tests.rglob("test_*.py")}
    assert not [folder for folder in folders if not (SOURCE / folder).is_dir()]
