"""Inputs and public vectors for the tests of hashes and trees."""

import json
from functools import cache

import numpy as np
from hypothesis import strategies as st
from support import shared_data

from modulon import to_host
from modulon.field.goldilocks import P
from modulon.hashes.sponges import SPONGES

HASHERS = [name for name, sponge in SPONGES.items() if not sponge.superseded]
# The hashers that the public files of vectors cover in full.
WITH_VECTORS = ("rpo", "rpx", "poseidon2", "rp64", "rp64-2021")
# Uniform inputs reach some carries once in 2^32 tries.
EDGES = sorted({(sign * 2**k + d) % P for k in range(65) for d in (-1, 0, 1) for sign in (1, -1)})
field_elements = st.sampled_from(EDGES) | st.integers(0, P - 1)


def edge_elements(shape, seed=0):
    """Half edge values, half uniform ones."""
    random = np.random.default_rng(seed)
    edges = random.choice(np.array(EDGES, np.uint64), shape)
    return np.where(random.random(shape) < 0.5, edges, random.integers(0, P, shape, np.uint64))


@cache
def vectors(name):
    return json.loads(shared_data(f"rescue/{name}.json").read_text())


def words(decimals):
    """Nested lists of decimal strings as an array."""
    return np.array(decimals, dtype=str).astype(np.uint64)


def generated(seed, shape):
    """The public vectors' large inputs."""
    values = [pow(seed + i, 7, P) * 11400714819323198485 % P for i in range(np.prod(shape))]
    return np.array(values, np.uint64).reshape(shape)


def same(found, known):
    return to_host(found).tolist() == np.array(known, np.uint64).tolist()
