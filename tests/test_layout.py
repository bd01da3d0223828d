"""The rules of the source's layout, which docs/developers/architecture.md explains."""

import ast
import graphlib
import re
from functools import cache
from pathlib import PurePosixPath

import pytest
from support import ROOT

SOURCE = ROOT / "src" / "modulon"

# Each part may import only those on later lines. `modulon` itself hands out every part below it.
LAYERS = """
    __main__
    cli
    bench selftest
    modulon
    merkle cmf checkpoints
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
DEVICE_MEMBERS = {"launch", "launch_each", "launcher", "PYTHON"}
DEVICE_MEMBERS |= {"on_cpu", "capability", "has_fp64", "fast_fp64", "multiprocessors"}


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


def part_of(module):
    return module.split(".")[:2][-1]


def points_down(part, other):
    return part == other or DEPTH[other] > DEPTH[part]


def upward_imports(name, tree):
    return [other for other in imports(tree) if not points_down(part_of(name), part_of(other))]


def is_call_of(node, method):
    return isinstance(node, ast.Call) and getattr(node.func, "attr", None) == method


def questions_about_the_device(tree):
    """Text for each place where a module learns the kind of a device, or launches a kernel."""
    yield from imports(tree) & RUNTIMES
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and "PYTHON" in (alias.name for alias in node.names):
            yield "PYTHON"
        elif isinstance(node, ast.Attribute):
            text = ast.unparse(node)
            if node.attr in DEVICE_MEMBERS or re.search(
                r"(?<!dtype)(?<!gate)(?<!name)\.kind$", text
            ):
                yield text
        elif isinstance(node, ast.Compare | ast.MatchValue) or is_call_of(node, "startswith"):
            constants = {x.value for x in ast.walk(node) if isinstance(x, ast.Constant)}
            if constants & DEVICE_KINDS:
                yield ast.unparse(node)


def test_imports_point_down():
    assert not [(name, x) for name, tree in modules().items() for x in upward_imports(name, tree)]


@pytest.mark.parametrize(
    "text",
    [
        "import modulon.merkle.tree",
        "from modulon import ntt",
        "def later(): from modulon.ntt import forward",
        "import modulon",
        "from modulon import to_device",
    ],
)
def test_each_way_of_importing_upward_is_noticed(text):
    assert upward_imports("modulon.rns.basis", ast.parse(text))


def test_includes_point_down():
    includes = [
        (path.relative_to(SOURCE), PurePosixPath(header))
        for path in SOURCE.rglob("*")
        if path.suffix in (".cu", ".cuh", ".cpp", ".hpp", ".h")
        for header in re.findall(r'#include "(.*/.*)"', path.read_text())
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
        if part_of(name) == part and "backends" not in name.split(".")
        for question in questions_about_the_device(tree)
    ]
    assert not asked


@pytest.mark.parametrize(
    "text",
    [
        "from modulon.device.gpu import Gpu",
        "from modulon.device import cpu",
        "from modulon.device.base import PYTHON",
        "slow = device is base.PYTHON",
        "slow = call.device.kind",
        "speed = SPEEDS[where.kind]",
        "fast = str(where).startswith('cuda')",
        "match str(where):\n case 'cuda': pass",
        "if str(where) in ('cuda', 'hip'): pass",
        "array.device.launch(program, 'name', 1, 1)",
        "array.device.launch_each(program, 'name', 1)",
        "new = array.device.target.capability >= 80",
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
