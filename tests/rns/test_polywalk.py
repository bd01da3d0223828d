import random

import pytest

from modulon.device import registry
from modulon.rns import polywalk
from modulon.rns.polywalk import walk_columns

APERY = [[[0], [0, 0, 0, 0, 0, 0, -1]], [[1], [5, 27, 51, 34]]]


def plain(step, start, depth, column):
    for n in reversed(range(start, start + depth)):
        matrix = [[sum(c * n**k for k, c in enumerate(entry)) for entry in row] for row in step]
        column = [sum(a * b for a, b in zip(row, column, strict=True)) for row in matrix]
    return list(column)


def agree(device, steps, starts, depth, columns):
    found = walk_columns(steps, starts, depth, columns, registry.get(device))
    walks = zip(steps, starts, columns, strict=True)
    assert found == [plain(step, start, depth, column) for step, start, column in walks]


def random_walks(seed, count):
    rng = random.Random(seed)

    def number():
        return rng.choice([0, 1, -1, rng.randint(-9, 9), rng.randint(-(2**90), 2**90), -(2**31)])

    sizes = [rng.randint(1, 4) for _ in range(count)]
    steps = [
        [[[number() for _ in range(rng.randint(0, 4))] for _ in range(m)] for _ in range(m)]
        for m in sizes
    ]
    return steps, [number() for _ in sizes], [[number() for _ in range(m)] for m in sizes]


def test_apery_convergent(fast_device):
    ((top, q),) = walk_columns([APERY], [1], 2, [[0, 1]], registry.get(fast_device))
    assert (top + 5 * q, q) == (312120, 62531)


@pytest.mark.parametrize("depth", [0, 1, 2, 7, 60])
def test_mixed_batches(fast_device, depth):
    steps, starts, columns = random_walks(depth, 12)
    agree(fast_device, steps, starts, depth, columns)


def test_deep_walks_do_not_wrap(fast_device):
    agree(fast_device, [APERY] * 3, [1, 4096, -2000], 1000, [[0, 1], [1, 0], [-3, 2**70]])


def test_a_batch_is_cut_up(fast_device, small_pieces):
    agree(fast_device, [APERY] * 70, range(70), 30, [[0, 1]] * 70)


def test_compiled_kernels(gpu, compiled):
    agree(gpu, [APERY] * 3, [1, 9, -50], 101, [[0, 1]] * 3)


def test_the_bound_is_tight(fast_device):
    ((family, _),) = polywalk.families([APERY], [1], [[0, 1]])
    (bits,) = polywalk.bound_bits(registry.get(fast_device), family, 1000)
    actual = plain(APERY, 1, 1000, [0, 1])[1].bit_length()
    assert actual <= bits < 1.01 * actual


def test_bad_batches(fast_device):
    device = registry.get(fast_device)
    assert walk_columns([], [], 5, [], device) == []
    with pytest.raises(ValueError, match="square"):
        walk_columns([APERY], [0], 5, [[1]], device)
    with pytest.raises(ValueError, match="2 starts"):
        walk_columns([APERY], [0, 1], 5, [[0, 1]], device)
    with pytest.raises(ValueError, match="depth"):
        walk_columns([APERY], [0], -1, [[0, 1]], device)
    with pytest.raises(TypeError):
        walk_columns([APERY], [0.5], 1, [[0, 1]], device)
