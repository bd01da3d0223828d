"""Hashes, transforms and residues refuse bad arguments on purpose, and print what they return."""

import numpy as np
import pytest
import sympy
from flint import fmpz

import modulon
from modulon import aes, hashes, ntt, rns
from modulon.arguments import whole_number
from modulon.errors import InputError, InputTypeError

HUGE = 10**5000
BASIS, HASHER, N = rns.Basis.standard(2), hashes.get("rpo"), sympy.Symbol("n")
STEP = rns.compile_matrix([[N]], [N])
LOAD = rns.Instruction(rns.OpCodes.LOAD_X, 0, 0)
WALK = {"program": STEP, "shifts": [[1]], "direction": [1], "depth": 2, "snapshots": None}
CALLS = [
    (HASHER.hash_elements, {"rows": np.ones(2, np.uint64), "domain": 0, "device": None}),
    (HASHER.merge_with_int, {"digests": [1, 2, 3, 4], "values": 1}),
    (HASHER.hash_elements_many, {"messages": [1], "lengths": [1]}),
    (hashes.from_bytes, {"data": bytes(32)}),
    (ntt.extend, {"values": [1, 2], "blowup": 2, "axis": 0, "offset": 1, "convention": "plonky3"}),
    (ntt.multiply, {"f": [1], "g": [1], "modulus": 5}),
    (rns.Basis, {"primes": [3]}),
    (rns.Basis.seeded, {"count": 1, "seed": 1}),
    (BASIS.encode, {"integers": [1], "out": None}),
    (BASIS.power, {"a": [1, 1], "exponent": 2}),
    (rns.matmul, {"a": [[1]], "b": [[1]]}),
    (rns.chain, {"factors": [[[1]]]}),
    (rns.top_k, {"scores": [1.0], "k": 1}),
    (rns.walk_top_k, {**WALK, "k": 1, "score": None, "device": None, "comm": None}),
    (rns.compile_matrix, {"matrix": [[N]], "symbols": [N], "K": 1}),
    (rns.Instruction, {"op": 1, "dst": 0, "a": 0}),
    (rns.Program, {"m": 1, "dim": 1, "instructions": [LOAD], "out_reg": [0], "n_reg": 1}),
    (rns.disassemble, {"prog": STEP}),
    (rns.pow_mod, {"base": 1, "exp": 1, "p": 5}),
]
BOOLS = [True, np.True_, [True], [[True]], [[[True]]], [True, True], np.ones(2, bool)]
ODD = [None, 1.5, "x", {}, HUGE, [HUGE], [[HUGE]], [HUGE, HUGE], [[sympy.sin(HUGE * N)]]]
ODD += [[[1], [1, 2]], [np.ones((2, 2), int), np.ones((2, 3), int)], np.array(1)]


@pytest.mark.parametrize(("function", "good"), CALLS, ids=[call[0].__name__ for call in CALLS])
def test_any_argument_is_refused_by_name_or_gives_a_result_that_prints(function, good):
    function(**good)
    for name in good:
        for value in BOOLS:
            with pytest.raises((InputError, InputTypeError)):
                function(**{**good, name: value})
        for value in ODD:
            try:
                result = function(**{**good, name: value})
            except (InputError, InputTypeError):
                continue
            assert repr(result) and str(result)


def test_bools_in_a_list_are_no_integers():
    assert modulon.to_device([True, False], "cpu").dtype == bool
    with pytest.raises(TypeError, match="mixes bools"):
        modulon.to_device([True, 2], "cpu")
    with pytest.raises(ValueError, match="no bool"):
        aes.CTR(bytes(16)).encrypt([1, True], bytes(16))


def test_long_integers_print_whole_and_compute_as_usual():
    basis = rns.Basis.for_bits(HUGE.bit_length())
    decoded = basis.decode(basis.encode([[HUGE, -1]]))
    for result in (decoded, rns.matmul([[1]], decoded), rns.chain([[[1]], decoded])):
        assert str(fmpz(HUGE)) in repr(result) and str(fmpz(HUGE)) in str(result[0] + 0)
        assert result.tolist() == [[HUGE, -1]]
        assert (type(result.sum()), type((result == 0).any())) == (int, np.bool_)


@pytest.mark.parametrize(
    ("most", "text"),
    [
        (2**128 - 1, "2**128 - 1"),
        (2**64, "2**64"),
        (2**20, "1,048,576"),
        (10**10, "10,000,000,000"),
    ],
)
def test_a_large_limit_is_written_as_a_power_of_two(most, text):
    with pytest.raises(InputError) as raised:
        whole_number(most + 1, "n", 0, most)
    assert str(raised.value).endswith(f"at most {text}")
