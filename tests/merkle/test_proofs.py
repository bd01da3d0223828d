import json
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from goldilocks_data import WITH_VECTORS, edge_elements, same, vectors, words
from hypothesis import given, settings
from hypothesis import strategies as st

import modulon
from modulon import VerificationError, hashes, merkle
from modulon.field.goldilocks import P
from modulon.merkle import Proof, paths
from modulon.merkle.formats import proof_bytes

LEAVES = edge_elements((32, 4))
TREE = merkle.build(LEAVES, "poseidon2")
index_lists = st.lists(st.integers(0, 31), min_size=1, max_size=12, unique=True)

# Written by version 1 of the format. Every later release must read it.
STORED = """{"format": "modulon-proof", "version": 1, "depth": 1, "indices": ["0"],
 "leaves": ["0000000000000000010000000000000002000000000000000300000000000000"],
 "siblings": ["0400000000000000050000000000000006000000000000000700000000000000"]}"""


def verify(proof, indices, **changes):
    return merkle.verify(
        TREE.root, proof, indices, **{"hasher": "poseidon2", "depth": 5, **changes}
    )


@pytest.mark.parametrize("name", WITH_VECTORS)
def test_upstream_bytes_are_written_and_read(name):
    for case in vectors("merkle")[name]["trees"]:
        leaves, root = words(case["leaves"]), words(case["root"])
        tree = merkle.build(leaves, name)
        for known in case.get("proofs", []) + case.get("batch_proofs", []):
            indices = known.get("index", known.get("indexes"))
            proof = tree.prove(indices)
            if "path" in known:
                assert same(proof.siblings, words(known["path"]))
            for library in {"winterfell", "miden"} & {key.partition("_")[0] for key in known}:
                form, data = library + "-path" * ("path" in known), known[f"{library}_bytes"]
                assert proof.to_bytes(form).hex() == data
                apart = None if form == "miden" else leaves[indices]
                read = Proof.from_bytes(
                    bytes.fromhex(data), form, indices, depth=tree.depth, leaves=apart
                )
                opened = merkle.verify(root, read, indices, hasher=name, depth=tree.depth)
                assert same(opened, leaves[indices])


def test_variable_length_integers():
    for case in vectors("merkle")["vint"]["cases"]:
        assert proof_bytes.vint(int(case["value"])).hex() == case["bytes"]


def test_proofs_from_bug_reports():
    report = vectors("reports")["bad_proofs"]
    leaves = words(report["leaves"])

    def check(case):
        if "path" in case:
            indices, path = case["index"], words(case["path"])
            data, form = proof_bytes.vint(len(path)) + path.tobytes(), "winterfell-path"
            opened = words(case["leaf"])
        else:
            indices, data = case["indexes"], bytes.fromhex(case["winterfell_bytes"])
            form, opened = "winterfell", leaves[indices]
        proof = Proof.from_bytes(data, form, indices, depth=3, leaves=opened)
        return merkle.verify(words(report["root"]), proof, indices, hasher="rp64", depth=3)

    for case in report["cases"]:
        if case["valid"]:
            assert same(check(case), leaves[case["indexes"]])
        else:
            with pytest.raises(VerificationError):
                check(case)


@given(index_lists, st.sampled_from(["winterfell", "miden"]))
def test_honest_proofs_pass_in_every_form(indices, form):
    proof = TREE.prove(indices)
    assert Proof.from_json(proof.to_json()) == proof
    data = proof.to_bytes(form)
    assert data == TREE.prove(sorted(indices)).to_bytes(form)
    assert Proof.from_bytes(data, form, indices, depth=5, leaves=LEAVES[indices]) == proof
    assert same(verify(proof, indices[::-1]), LEAVES[indices[::-1]])


def test_the_root_may_be_the_text_that_a_command_printed():
    proof, options = TREE.prove([3]), {"hasher": "poseidon2", "depth": 5}
    assert same(merkle.verify(hashes.to_hex(TREE.root), proof, [3], **options), LEAVES[[3]])
    with pytest.raises(VerificationError):
        merkle.verify("0" * 64, proof, [3], **options)


@settings(max_examples=200)
@given(index_lists, st.sampled_from(proof_bytes.FORMATS), st.data())
def test_any_change_to_the_bytes_is_refused(indices, form, data):
    indices = indices[:1] if form.endswith("path") else indices
    honest = TREE.prove(indices).to_bytes(form)
    at = data.draw(st.integers(0, len(honest) - 1))
    flipped = honest[:at] + bytes([honest[at] ^ data.draw(st.integers(1, 255))]) + honest[at + 1 :]
    for changed in (flipped, honest[:at], honest + b"\0"):
        with pytest.raises(VerificationError):
            verify(
                Proof.from_bytes(changed, form, indices, depth=5, leaves=LEAVES[indices]), indices
            )


@pytest.mark.parametrize(
    ("indices", "changes", "cause"),
    [
        ([3, 7], {"depth": 4}, "depth 5, not 4"),
        ([3, 7], {"depth": 10**9}, "from 1 to 64"),
        ([3, 7], {"hasher": "rpo"}, "does not lead to the root"),
        ([3, 39], {}, "index 39 is out of range"),
        ([3, -1], {}, "index -1 is out of range"),
        ([3, 7, 3], {}, "index 3 is repeated"),
        ([3, 8], {}, "does not open index 8"),
        ([3], {}, "opens index 7"),
        ([], {}, "at least one"),
    ],
)
def test_the_verifier_names_what_is_proved(indices, changes, cause):
    with pytest.raises(VerificationError, match=cause):
        verify(TREE.prove([3, 7]), indices, **changes)


@given(st.lists(st.integers(0, 2**64 - 1), min_size=1, unique=True))
def test_siblings_are_counted_without_walking_the_paths(indices):
    assert paths.count_siblings(indices, 64) == len(list(paths.siblings(indices, 64)))


def test_a_proof_cannot_move_its_leaves():
    with pytest.raises(VerificationError, match="does not lead"):
        verify(replace(TREE.prove([3, 7]), indices=(7, 3)), [3, 7])


def test_stored_json_still_opens():
    root = hashes.get("rpo").merge(range(8))
    assert same(merkle.verify(root, Proof.from_json(STORED), 0, hasher="rpo", depth=1), range(4))
    assert Proof.from_json(STORED.encode("utf-16")) == Proof.from_json("\ufeff" + STORED)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"version": 2}, "version 2"),
        ({"format": "other"}, "format"),
        ({"depth": 10**15}, "from 1 to 64"),
        ({"depth": 2}, "missing siblings"),
        ({"depth": 1.0}, "not a whole number"),
        ({"depth": True}, "not a whole number"),
        ({"indices": "0"}, "not a list"),
        ({"indices": ["0", "1"]}, "missing leaves"),
        ({"siblings": ["00" * 32] * 2}, "surplus siblings"),
        ({"siblings": ["ff" * 32]}, "below p"),
        ({"siblings": [None]}, "must be text"),
        ({"rows": [[str(P)]]}, "below p"),
        ({"rows": [[]]}, "shape"),
        ({"rows": [[]] * 100}, "more lists"),
        ({"root": "00"}, "unknown key 'root'"),
    ],
)
def test_malformed_json_is_named(changes, cause):
    with pytest.raises(VerificationError, match=cause):
        Proof.from_json(json.dumps({**json.loads(STORED), **changes}))


@pytest.mark.parametrize("text", ["", "[]", STORED + "x", "[" * 10**5, b"\xff", STORED[:-9]])
def test_text_that_is_no_proof(text):
    with pytest.raises(VerificationError):
        Proof.from_json(text)


def test_many_proofs_at_once(device):
    other = merkle.build(modulon.to_device(LEAVES[::-1], device), "poseidon2", device=device)
    indices = [5, [31, 0, 1, 17], [5], list(range(32)), 4, [9, 8]]
    trees = [TREE, other] * 3
    proofs = [tree.prove(wanted) for tree, wanted in zip(trees, indices, strict=True)]
    roots = np.array([modulon.to_host(tree.root) for tree in trees])
    options = {"hasher": "poseidon2", "depth": 5, "device": device}
    opened = merkle.verify_many(roots, proofs, indices, **options)
    for found, tree, wanted in zip(opened, trees, indices, strict=True):
        assert same(found, modulon.to_host(tree.leaves)[wanted])
    with pytest.raises(VerificationError, match=r"proofs\[1\]"):
        merkle.verify_many(TREE.root, proofs, indices, **options)


def test_a_path_of_the_greatest_depth():
    hasher, index, path = hashes.get("poseidon2"), 2**64 - 2, edge_elements((64, 4))
    node = LEAVES[0]
    for height, sibling in enumerate(path):
        node = hasher.merge(np.hstack([sibling, node] if index >> height & 1 else [node, sibling]))
    data = bytes([64]) + path.tobytes()
    proof = Proof.from_bytes(data, "miden-path", index, depth=64, leaves=LEAVES[0])
    assert same(merkle.verify(node, proof, index, hasher=hasher, depth=64), LEAVES[0])


@pytest.mark.parametrize("part", ["leaves", "siblings", "rows"])
def test_a_word_past_p_in_a_changed_copy_of_a_proof_is_refused(part):
    if part == "rows":
        tree, columns = merkle.commit([[5], [5]], blowup=1), 1
    else:
        tree, columns = merkle.build([[0, 1, 2, 3], [4, 5, 6, 7]]), None
    proof = deepcopy(tree.prove(0, rows=part == "rows"))  # NumPy makes a copy writable
    getattr(proof, part)[0, 0] += np.uint64(P)
    with pytest.raises(ValueError, match="below p"):
        merkle.verify(tree.root, proof, 0, hasher="rpo", depth=1, columns=columns)


def test_the_readers_of_a_subclass_give_that_subclass():
    class Opening(Proof):
        pass

    proof = Opening.from_json(STORED)
    assert type(proof) is Opening
    assert type(Opening.from_bytes(proof.to_bytes("miden"), "miden", 0, depth=1)) is Opening
