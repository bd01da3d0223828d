"""Results are of the caller's kind of array, and where the caller's data is."""

import numpy as np
import pytest
from rns_support import ODD, edge_residues
from support import optional_module, unavailable

from modulon import rns, to_host
from modulon.device import registry
from modulon.rns import Instruction, OpCodes, Program


@pytest.fixture(params=["cupy", "torch-cpu", "torch-cuda"])
def convert(request):
    name, _, place = request.param.partition("-")
    library = optional_module(name)
    if place != "cpu" and isinstance(reason := registry.find("cuda"), str):
        unavailable("cuda", reason)
    return (lambda array: library.from_numpy(array).to(place)) if place else library.asarray


def test_residues(convert):
    host = edge_residues(ODD, (5, 3, 3))
    given = convert(host)
    for method in ODD.matmul, ODD.multiply, ODD.ratio:
        result = method(given, given)
        assert type(result) is type(given)
        np.testing.assert_array_equal(to_host(result), method(host, host))
    assert (ODD.decode(convert(host.view(np.int32))) == ODD.decode(host)).all()


def test_walks_and_ranking(convert):
    program = Program(1, 1, [Instruction(OpCodes.LOAD_X, 0, 0)], [0], 1)
    shifts = convert(np.array([[5], [1], [3]]))
    result = rns.run_walk(program, shifts, [1], convert(np.array([101, 103])), 2, 1, 2)
    best = rns.select_topk(result["est2"], result["est1"], 2)
    assert {type(array) for array in (*result.values(), *best.values())} == {type(shifts)}
    assert to_host(result["P_final"]).tolist() == [[30], [2], [12]]
    assert to_host(best["indices"]).tolist() == [1, 2]
