"""What is public in one release stays so in every later one.

public_surface.txt has a line for each name, parameter and flag. A release may add lines, with
`python tests/test_public_surface.py > tests/public_surface.txt`, and changes one only with
an upgrade step in CHANGELOG.md.
"""

import dataclasses
import enum
import importlib
import inspect
import re
from functools import reduce
from pathlib import Path

import typer
from support import ROOT

import modulon
from modulon import cli

PACKAGES = ("aes", "checkpoints", "cmf", "hashes", "merkle", "ntt", "rns")
# Their constructors are private.
MADE_BY_FUNCTIONS = {"checkpoints.TensorSlice", "hashes.Hasher", "merkle.Tree"}


def parameters(name, function):
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name != "self":
            where = f"{place}: " if parameter.kind < parameter.KEYWORD_ONLY else ""
            yield f"{name}({where}{parameter.replace(annotation=parameter.empty)})"


def members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("modulon")]
    names = {name for base in ours for name in vars(base)}
    if dataclasses.is_dataclass(cls):
        names |= {field.name for field in dataclasses.fields(cls)}
    return sorted(name for name in names if name == "__init__" or not name.startswith("_"))


def describe(name, thing):
    yield name
    if isinstance(thing, enum.EnumMeta):
        yield from (f"{name}.{member.name} = {member.value}" for member in thing)
    elif inspect.isclass(thing):
        for member in members(thing):
            if member != "__init__":
                yield from describe(f"{name}.{member}", getattr(thing, member, None))
            elif name not in MADE_BY_FUNCTIONS:
                yield from parameters(name, thing)
    elif hasattr(inspect.unwrap(thing), "__code__"):
        yield from parameters(name, thing)


def surface():
    for name in modulon.__all__:
        yield from describe(name, getattr(modulon, name))
    for package in PACKAGES:
        module = importlib.import_module(f"modulon.{package}")
        for name in module.__all__:
            yield from describe(f"{package}.{name}", getattr(module, name))
    for name, command in typer.main.get_command(cli._application()).commands.items():
        for option in command.params:
            default = "" if option.default in (None, False) else f" = {option.default}"
            for flag in (*option.opts, *option.secondary_opts):
                yield f"modulon {name} {flag}{default}"


def test_the_public_surface_is_the_pinned_one():
    pinned = set(Path(__file__).with_name("public_surface.txt").read_text().splitlines())
    found = set(surface())
    assert not pinned - found, "a promise was broken"
    assert not found - pinned, "pin what is new, or make it private"


def test_all_that_is_public_is_documented():
    """A name has a docstring for the reference, and a written page of the manual mentions it."""
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    manual = " ".join(page.read_text() for page in pages if "developers" not in page.parts)
    words = set(re.findall(r"\w+", manual))
    names = [line.split(".") for line in surface() if re.fullmatch(r"[\w.]+", line)]
    assert not [name for name in names if name[-1] not in words]
    things = {".".join(name): reduce(member_of, name, modulon) for name in names}
    assert not [
        name for name, thing in things.items() if callable(thing) and not inspect.getdoc(thing)
    ]


def member_of(owner, name):
    return getattr(owner, name, None)


if __name__ == "__main__":
    print(*surface(), sep="\n")
