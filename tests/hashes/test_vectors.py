"""Every back end against what Winterfell, Miden and the papers give."""

from dataclasses import replace

import numpy as np
import pytest
from goldilocks_data import WITH_VECTORS, same, vectors, words

from modulon import hashes
from modulon.hashes import constants, permutations
from modulon.hashes.permutations import Power, Rescue, Step
from modulon.hashes.sponges import SPONGES

OLDER = ("rpo-0.10", "rpx-0.10", "rpo-0.19", "rpx-0.19")


def check_functions(name, functions, device):
    hasher = hashes.get(name)
    calls = {
        "permutation": lambda case: hasher.permute(words(case["input"]), device=device),
        "hash_bytes": lambda case: hasher.hash_bytes(bytes.fromhex(case["hex"]), device=device),
        "merge_many": lambda case: hasher.merge_many(
            words(case["input"]).reshape(-1, 4), device=device
        ),
        "merge_with_int": lambda case: hasher.merge_with_int(
            words(case["input"]), int(case["value"]), device=device
        ),
    }
    for method in (hasher.hash_elements, hasher.merge):
        calls[method.__name__] = calls[f"{method.__name__}_in_domain"] = lambda case, f=method: f(
            words(case["input"]), domain=int(case.get("domain", 0)), device=device
        )
    listed = functions.keys() - {"origin", "rounds", "hash_bytes_upstream_panics"}
    assert listed
    for function in listed:
        for case in functions[function]:
            known = case.get("digest", case.get("output"))
            assert same(calls[function](case), words(known)), (function, case)
    for case in functions.get("hash_bytes_upstream_panics", ()):
        with pytest.raises(ValueError, match="multiple of 7"):
            hasher.hash_bytes(bytes.fromhex(case["hex"]), device=device)


@pytest.mark.parametrize("name", WITH_VECTORS)
def test_upstream_outputs(device, name):
    check_functions(name, vectors("permutation")[name], device)
    check_functions(name, vectors("hash")[name], device)


@pytest.mark.parametrize("name", WITH_VECTORS)
def test_upstream_outputs_with_a_thread_for_each_message(per_message_gpu, name):
    check_functions(name, vectors("permutation")[name], per_message_gpu)
    check_functions(name, vectors("hash")[name], per_message_gpu)


@pytest.mark.parametrize("name", OLDER)
def test_older_miden_releases(device, name):
    check_functions(name, vectors("miden_older")[name], device)


@pytest.mark.parametrize("name", ["rpo-paper", "rpo", "rp64", "rp64-2021", "poseidon2"])
def test_published_vectors(device, name):
    check_functions(name, vectors("published")[name], device)


@pytest.mark.parametrize(
    ("layer", "mixes", "power"),
    [("sbox", False, Power.SBOX), ("inv_sbox", False, Power.INVERSE_SBOX), ("mds_dense", True, 0)],
)
def test_single_layers(device, layer, mixes, power):
    alone = Rescue(constants.dense_mds(), (Step(mixes, (0,) * 12, Power(power)),))
    hasher = hashes.Hasher(replace(SPONGES["rp64-2021"], permutation=lambda: alone))
    cases = vectors("permutation")["steps"]["cases"]
    found = hasher.permute(words([case["input"] for case in cases]), device=device)
    assert same(found, words([case[layer] for case in cases]))


def test_derived_constants():
    tables = vectors("constants")
    for name, first in (("rpo", 0), ("rp64", 1), ("rp64-2021", 1)):
        rescue = SPONGES[name].permutation()
        rows = [step.constants for step in rescue.steps[first:]]
        assert same(np.array(rescue.mds, np.uint64), words(tables[name]["mds"]))
        assert same(np.array(rows[::2], np.uint64), words(tables[name]["ark1"]))
        assert same(np.array(rows[1::2], np.uint64), words(tables[name]["ark2"]))
    for part in ("initial", "internal", "terminal"):
        found = np.array(getattr(permutations.poseidon2(), part), np.uint64)
        assert same(found, words(tables["poseidon2"][f"ark_{part}"]))


def test_digest_bytes_and_hex():
    for case in vectors("hash")["serialization"]["cases"]:
        digest = words(case["digest"])
        assert hashes.to_bytes(digest).hex() == hashes.to_hex(digest) == case["bytes"]
        assert same(hashes.from_bytes(bytes.fromhex(case["bytes"])), digest)
        assert same(hashes.from_hex(case["miden_hex"].upper()), digest)


def test_cases_from_bug_reports(device):
    reports = vectors("reports")
    for name in ("rpo", "rpx"):
        found = hashes.get(name).hash_bytes(bytes(111), device=device)
        assert same(found, words(reports["bytes_panic"][name]))
        assert same(hashes.get(name).hash_bytes(b"", device=device), [0] * 4)
        assert same(hashes.get(name).hash_elements([], domain=1, device=device), [0] * 4)
    for name in ("rp64", "rp64-2021"):
        with pytest.raises(ValueError, match="111 bytes"):
            hashes.get(name).hash_bytes(bytes(111), device=device)
    for name in ("rpo-0.10", "rpo-0.19", "rpo"):
        found = hashes.get(name).hash_elements([0], device=device)
        assert same(found, words(reports["layout_change"][name]))
    with pytest.raises(ValueError, match=r"digest\[0\] is 18446744069414584322"):
        hashes.from_hex(reports["non_canonical"]["digest_bytes"])
    lazy = reports["non_canonical"]["unreduced_kernel_output"]
    found = hashes.get(lazy["hasher"]).permute(words(lazy["permutation_input"]), device=device)
    assert same(found, words(lazy["right_answer"]))
