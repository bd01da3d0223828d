"""The examples in docstrings and in the manual give what they show.

The blocks of a page run in order, in one temporary folder that holds a copy of `examples/`:

- `python` and `sh` blocks must succeed.
- A `pycon` block is a doctest. It shares its variables with the page's other Python blocks.
- In a `console` block, a line that starts with `$ ` is a command, which must succeed. The lines up
  to the next command are its standard output. The commands of one block share a shell.

In an expected output, `...` stands for any text, and all runs of white space are equal.
"""

import doctest
import importlib
import os
import pkgutil
import re
import runpy
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
from support import ROOT, optional_module

import modulon
from modulon.cli import COMMANDS

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLE = re.compile(r"^```(python|pycon|sh|console)\n(.*?)^```", re.DOTALL | re.MULTILINE)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*\n)", re.MULTILINE)  # a backslash continues the line
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def page_name(page):
    return str(page.relative_to(ROOT))


def check_console(text):
    before, *parts = COMMAND.split(text)
    assert not before, "a console block starts with a command"
    commands, expected = parts[::2], parts[1::2]
    script = "printf '\\0'\n".join(commands)
    # Without pipefail, as in a user's shell, `| head` may cut a command short.
    result = subprocess.run(
        ["bash", "-euc", script], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    )
    outputs = result.stdout.split("\0")
    assert result.returncode == 0, f"$ {commands[len(outputs) - 1]}failed"
    for command, want, got in zip(commands, expected, outputs, strict=True):
        matches = doctest.OutputChecker().check_output(want, got, FLAGS)
        assert matches, f"$ {command}should print\n{want}but printed\n{got}"


def check_examples(markdown):
    names = {}
    for language, text in EXAMPLE.findall(markdown):
        if language == "console":
            check_console(text)
        elif language == "sh":
            subprocess.run(["bash", "-euo", "pipefail", "-c", text], check=True)
        elif language == "pycon" or text.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(text, names, "pycon", None, 0)
            runner = doctest.DocTestRunner(verbose=False, optionflags=FLAGS)
            result = runner.run(test, clear_globs=False)
            assert result.attempted > 0
            assert result.failed == 0
            names = test.globs
        elif "mpi4py" in text:  # MPI may start only once in a process
            optional_module("mpi4py")
            subprocess.run([sys.executable, "-c", text], check=True)
        else:
            exec(text, names)


def test_the_map_of_the_algorithms_names_real_files():
    page = (ROOT / "docs/developers/architecture.md").read_text()
    rows = re.findall(r"^\| [^|]+ \| `([\w/]+/)` \|(.*)", page, re.MULTILINE)
    assert rows
    for folder, kernels in rows:
        for name in ["../reference.py", *re.findall("`(.*?)`", kernels)]:
            assert (ROOT / "src/modulon" / folder / "kernels" / name).exists()


def test_docstring_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = [module.name for module in pkgutil.walk_packages(modulon.__path__, "modulon.")]
    modules = [importlib.import_module(name) for name in names if "__main__" not in name]
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=page_name
)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{sys.exec_prefix}/bin:{os.environ['PATH']}")
    check_examples(page.read_text())


@pytest.mark.parametrize(
    ("language", "right", "wrong"),
    [
        ("pycon", ">>> 2**20\n10...6\n", ">>> 2**20\n10...7\n"),
        ("console", "$ x=12\n$ echo $x \\\n  345\n12   3...\n", "$ x=12\n$ echo $x\n13\n"),
        ("console", "$ echo a\na\n$ echo b\nb\n", "$ echo a\n$ echo b\na\nb\n"),
        ("console", "$ true\n$ true\n", "$ false\n$ true\n"),
    ],
)
def test_an_example_that_shows_something_else_fails(language, right, wrong):
    check_examples(f"```{language}\n{right}```")
    with pytest.raises(AssertionError):
        check_examples(f"```{language}\n{wrong}```")


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in anchors_of(target)


def test_the_site_describes_every_command_and_option(cli):
    optional_module("mkdocs")
    hooks = runpy.run_path(str(ROOT / "docs" / "hooks.py"))
    source = ROOT / "docs" / "reference" / "cli.md"
    page = SimpleNamespace(file=SimpleNamespace(abs_src_path=source))
    markdown = hooks["on_page_markdown"](source.read_text(), page)
    sections = dict(re.findall(r"^### modulon (\w+)\n(.*?)(?=^###|\Z)", markdown, re.S | re.M))
    assert list(sections) == list(COMMANDS)
    for name, section in sections.items():
        shown = set(re.findall(r"--\w[\w-]*", cli(name, "--help")[1]))
        assert set(re.findall(r"--\w[\w-]*", section)) == shown - {"--help"}
