"""What pyproject.toml asks pip for."""

import tomllib

import pytest
from packaging.requirements import Requirement
from support import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


@pytest.mark.parametrize(("extra", "suffix"), [("cuda12", "-cu12"), ("cuda13", "")])
def test_a_cuda_extra_brings_a_compiler_and_leaves_the_toolkit_to_pytorch(extra, suffix):
    wanted = [*map(Requirement, PROJECT["optional-dependencies"][extra])]
    names = {requirement.name for requirement in wanted}
    assert {f"nvidia-cuda-nvrtc{suffix}", f"nvidia-cuda-runtime{suffix}"} <= names
    assert "cuda-toolkit" not in names
    assert not any("ctk" in requirement.extras for requirement in wanted)


def test_a_typer_that_fails_with_todays_click_is_not_admitted():
    [typer] = (one for one in map(Requirement, PROJECT["dependencies"]) if one.name == "typer")
    assert [version in typer.specifier for version in ("0.17.5", "0.18.0")] == [False, True]
