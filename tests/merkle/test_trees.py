import hashlib

import numpy as np
import pytest
from goldilocks_data import WITH_VECTORS, edge_elements, generated, same, vectors, words
from hypothesis import given
from hypothesis import strategies as st

import modulon
from modulon import hashes, merkle
from modulon.field.goldilocks import P
from modulon.hashes import reference
from modulon.hashes.backends.cpu import CpuBackend
from modulon.hashes.sponges import SPONGES
from modulon.merkle import file_root


def reference_root(name, leaves):
    while len(leaves) > 1:
        pairs = zip(leaves[::2], leaves[1::2], strict=True)
        leaves = [reference.hash_elements(SPONGES[name], left + right) for left, right in pairs]
    return leaves[0]


@pytest.mark.parametrize("name", WITH_VECTORS)
def test_upstream_trees(device, name):
    for case in vectors("merkle")[name]["trees"]:
        leaves = words(case["leaves"])
        for given_leaves in (leaves, modulon.to_device(leaves, device)):
            tree = merkle.build(given_leaves, name, device=device)
            assert type(tree.root) is type(tree.nodes) is type(given_leaves)
            assert same(tree.root, words(case["root"]))
            assert same(tree.nodes, words(case["nodes"]))
            assert same(tree.leaves, leaves)
            assert 2**tree.depth == len(tree) == len(leaves)


@pytest.mark.parametrize("name", WITH_VECTORS)
def test_large_upstream_trees(fast_device, name, processor_is_slow):
    for case in vectors("merkle")[name]["large"][: 1 if processor_is_slow else None]:
        leaves = generated(case["gen"], (case["leaf_count"], 4))
        tree = merkle.build(leaves, name, device=fast_device)
        assert hashlib.sha256(tree.nodes).hexdigest() == case["nodes_sha256"]


def test_updates_match_a_new_tree(device):
    @given(st.lists(st.integers(0, 15), min_size=1, unique=True))
    def check(indices):
        leaves = edge_elements((16, 4))
        tree = merkle.build(modulon.to_device(leaves, device), "poseidon2", device=device)
        before = tree.root
        changed = leaves.copy()
        changed[indices] = edge_elements((len(indices), 4), seed=1)
        tree.update(indices, changed[indices])
        assert same(tree.nodes, merkle.build(changed, "poseidon2").nodes)
        assert same(before, merkle.build(leaves, "poseidon2").root)

    check()


def test_an_update_hashes_only_its_paths(monkeypatch):
    tree = merkle.build(edge_elements((1024, 4)), "poseidon2")
    counts, absorb = [], CpuBackend.absorb
    monkeypatch.setattr(CpuBackend, "absorb", lambda *a: (counts.append(a[2].count), absorb(*a)))
    tree.update([0, 1, 1023], edge_elements((3, 4), seed=2))
    assert counts == [2] * 9 + [1]


def test_a_refused_update_changes_nothing():
    tree = merkle.build(edge_elements((4, 4)))
    before = tree.nodes.copy(), tree.leaves.copy()
    for indices, leaves, cause in [
        ([0, 1], [[1] * 4, [P] * 4], r"leaves\[1, 0\]"),
        ([0, 0], [[1] * 4] * 2, "repeated"),
        ([4], [[1] * 4], "out of range"),
        ([0, 1], [[1] * 4], "shape"),
    ]:
        with pytest.raises(ValueError, match=cause):
            tree.update(indices, leaves)
    with pytest.raises(ValueError, match="read-only"):
        tree.leaves[0] = 0
    assert same(tree.nodes, before[0]) and same(tree.leaves, before[1])


@pytest.mark.parametrize("shape", [(0, 4), (1, 4), (6, 4), (4,), (2, 2, 4), (4, 3)])
def test_bad_shapes_are_refused(shape):
    with pytest.raises(ValueError, match=r"power of two|shape"):
        merkle.build(np.zeros(shape, np.uint64))


@pytest.mark.parametrize("pieces", [0, 0.001, 1, 1.5, 2, 3, 4, 4.5, 8, 8.5, 12, 20.25])
def test_file_roots(fast_device, pieces, tmp_path, monkeypatch):
    monkeypatch.setattr(file_root, "_LEAVES_PER_READ", 2)
    monkeypatch.setattr(file_root, "_LEAVES_PER_SUBTREE", 4)
    data = np.random.default_rng(0).bytes(round(3584 * pieces))
    (tmp_path / "data").write_bytes(data)
    hasher = hashes.get("poseidon2")
    leaves = [hasher.hash_bytes(data[at : at + 3584]).tolist() for at in range(0, len(data), 3584)]
    while len(leaves) not in (2, 4, 8, 16, 32):
        leaves.append([0] * 4)
    found = merkle.hash_file(tmp_path / "data", hasher, device=fast_device)
    assert same(found, reference_root("poseidon2", leaves))


def test_an_interrupted_update_leaves_the_tree_as_it_was(fast_device, monkeypatch):
    leaves = edge_elements((8, 4))
    tree = merkle.build(modulon.to_device(leaves, fast_device), "poseidon2")
    nodes, compress = modulon.to_host(tree.nodes).copy(), merkle.tree.compress

    def stop_at_the_root(device, hasher, pairs, parents):
        if len(pairs) == 1:
            raise KeyboardInterrupt
        compress(device, hasher, pairs, parents)

    monkeypatch.setattr(merkle.tree, "compress", stop_at_the_root)
    with pytest.raises(KeyboardInterrupt):
        tree.update([0, 7], leaves[2:4])
    assert same(tree.nodes, nodes) and same(tree.leaves, leaves)
