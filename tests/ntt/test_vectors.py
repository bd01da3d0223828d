"""Winterfell's and Plonky3's own results."""

import hashlib
import json
from functools import cache

import numpy as np
import pytest
from ntt_data import P
from support import shared_data

from modulon import ntt
from modulon.field import prime_fields

CONVENTIONS = ["winterfell", "plonky3"]


@cache
def load(name):
    return json.loads(shared_data(f"rescue/{name}.json").read_text())


def numbers(strings):
    return [int(text) for text in strings]


@cache
def generated(start, count):
    values = [(start + i) ** 7 * 11400714819323198485 % P for i in range(count)]
    return np.array(values, np.uint64)


def digest(array):
    return hashlib.sha256(array.astype("<u8").tobytes()).hexdigest()


def test_conventions_differ_from_eight_points(device):
    x = [0, 1, 0, 0, 0, 0, 0, 0]
    assert ntt.forward(x, device=device)[1] == 2**24
    assert ntt.forward(x, convention="plonky3", device=device)[1] == P - 2**24


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_roots_of_unity(convention):
    roots = [prime_fields.find(P, convention).root(2**k) for k in range(33)]
    assert roots == numbers(load("constants")["roots_of_unity"][convention])


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_small_vectors(device, convention):
    keywords = {"convention": convention, "device": device}
    for case in load("ntt")[convention]["ntt"]:
        coefficients, evaluations = numbers(case["coefficients"]), numbers(case["evaluations"])
        assert ntt.forward(coefficients, **keywords).tolist() == evaluations
        assert ntt.inverse(evaluations, **keywords).tolist() == coefficients
    for case in load("ntt")[convention]["lde"]:
        values, offset = numbers(case["values"]), int(case["offset"])
        extended = ntt.extend(values, case["blowup"], offset=offset, **keywords)
        assert extended.tolist() == numbers(case["extended"])


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_large_vectors(fast_device, convention):
    for case in load("ntt")[convention]["large"]:
        coefficients = generated(case["gen"], case["n"])
        evaluations = ntt.forward(coefficients, convention=convention, device=fast_device)
        assert digest(evaluations) == case["evaluations_sha256"]
        back = ntt.inverse(evaluations, convention=convention, device=fast_device)
        assert np.array_equal(back, coefficients)


def test_extended_traces(fast_device):
    for case in load("commit")["large"]:
        trace = generated(case["gen"], case["rows"] * case["width"]).reshape(case["rows"], -1)
        assert digest(ntt.extend(trace, case["blowup"], device=fast_device)) == case["lde_sha256"]


def test_second_encodings_are_neither_read_nor_written(device):
    report = load("reports")["non_canonical"]
    with pytest.raises(ValueError, match=rf"coefficients\[0\] is {P + 1}"):
        ntt.forward(np.frombuffer(bytes.fromhex(report["digest_bytes"]), "<u8"), device=device)
    # These are the outputs, 0 and 1 among them, that a lazy kernel gave as p and p + 1.
    outputs = numbers(report["unreduced_kernel_output"]["right_answer"])[:8]
    for there, back in [(ntt.inverse, ntt.forward), (ntt.forward, ntt.inverse)]:
        assert back(there(outputs, device="python"), device=device).tolist() == outputs
