import math
import random

import numpy as np
import pytest

from modulon.bigint import limbs
from modulon.device import registry
from modulon.rns import recurrences
from modulon.rns.backends.gpu_crt import has_tensor_cores
from modulon.rns.recurrences import schedule
from modulon.rns.recurrences.backends import bounds, gcd, tensor_cores

APERY = [[[0], [0, 0, 0, 0, 0, 0, -1]], [[1], [5, 27, 51, 34]]]
IDENTITY, LAST = [[1, 0], [0, 1]], [[0], [1]]


@pytest.fixture
def card(gpu):
    return registry.get(gpu)


def plain(step, start, rows, columns, depth):
    product = np.array(columns, object)
    for n in reversed(range(start, start + depth)):
        matrix = [[sum(c * n**k for k, c in enumerate(entry)) for entry in row] for row in step]
        product = np.array(matrix, object) @ product
    return (np.array(rows, object) @ product).tolist()


def agree(card, batch, depth):
    """`batch` has a step, a start, rows and columns for each walk. Returns the groups' sizes."""
    walks = recurrences.Walks.of(card, *zip(*batch, strict=True))
    known = {index: plain(*walk, depth) for index, walk in enumerate(batch)}
    for method in schedule.methods(card):
        found, sizes = {}, []
        for members, product in recurrences.products(walks, depth, method):
            found.update(zip(members.tolist(), recurrences.to_ints(product).tolist(), strict=True))
            sizes.append(len(members))
        assert sum(sizes) == len(batch)
        assert found == known, method
    return sizes


def random_walks(seed, count, shape, bits, degree=3):
    rng, (n_rows, size, n_columns) = random.Random(seed), shape

    def number():
        return rng.choice([0, 1, -1, rng.randint(-(2**bits), 2**bits), -(2**bits), 2**bits - 1])

    def polynomial():
        return [number() for _ in range(rng.randint(0, degree + 1))]

    def matrix(height, width, entry):
        return [[entry() for _ in range(width)] for _ in range(height)]

    return [
        (
            matrix(size, size, polynomial),
            rng.choice([0, 1, rng.randrange(5000)]),
            matrix(n_rows, size, number),
            matrix(size, n_columns, number),
        )
        for _ in range(count)
    ]


def apery_walks(starts):
    return [(APERY, start, IDENTITY, LAST) for start in starts]


def test_apery_convergent(card):
    walks = recurrences.Walks.of(card, [APERY], [1], [[[1, 5], [0, 1]]], [LAST])
    ((_, product),) = recurrences.products(walks, 2)
    assert recurrences.to_ints(product).tolist() == [[[312120], [62531]]]


@pytest.mark.parametrize("depth", [0, 1, 2, 60])
@pytest.mark.parametrize(
    ("shape", "bits"), [((2, 2, 1), 31), ((3, 2, 2), 90), ((2, 5, 1), 3), ((1, 1, 1), 700)]
)
def test_random_walks(card, shape, bits, depth):
    agree(card, random_walks(depth, 9, shape, bits), depth)


@pytest.mark.parametrize(
    ("shape", "bits", "degree"),
    [
        ((2, 4, 1), 3, 3),
        ((1, 3, 3), 40, 1),
        ((2, 2, 1), 200, 16),
        ((2, 2, 2), 9, 70),
        ((7, 7, 1), 5, 1),
    ],
)
def test_steps_of_other_shapes(card, shape, bits, degree):
    agree(card, random_walks(bits, 4, shape, bits, degree), 23)


@pytest.mark.parametrize("value", [2**27 - 1, -(2**27), 2**55 - 1, -(2**31), 2**31, 1 - 2**254])
def test_steps_that_reach_their_bound(card, value):
    agree(card, [([[[value]] * 2] * 2, 0, [[value, value]], [[value], [value]])], 80)


def test_long_rows_and_columns(card):
    long = [[3**4000, -(7**2000)], [-1, 1 << 9000]]
    agree(card, [(APERY, 1, long, LAST), (APERY, 1, IDENTITY, [row[:1] for row in long])], 30)


def test_a_chain_takes_several_launches(card, monkeypatch):
    monkeypatch.setattr(tensor_cores, "_LINK_BYTES", 1100)
    agree(card, apery_walks([1, 40]), 190)


def test_deep_walks_are_grouped_by_size_and_do_not_wrap(card):
    assert agree(card, apery_walks([1, 2**31 - 1, 900, 2**30, 0]), 700) == [2, 3]


def test_compiled_kernels(card, compiled):
    agree(card, apery_walks([1, 9, 50]), 101)


def test_the_bound_is_tight(card):
    walks = recurrences.Walks.of(card, [APERY], [1], [IDENTITY], [LAST])
    (bits,) = bounds.bound_bits(walks, 1000)
    actual = plain(APERY, 1, IDENTITY, LAST, 1000)[1][0].bit_length()
    assert actual <= bits < 1.015 * actual


def test_bad_batches(card):
    walks = recurrences.Walks.of(card, [APERY], [0], [IDENTITY], [LAST])
    assert list(recurrences.products(walks[:0], 5)) == []
    with pytest.raises(ValueError, match="depth"):
        next(recurrences.products(walks, -1))
    with pytest.raises(ValueError, match="do not match"):
        recurrences.Walks.of(card, [APERY], [0], [IDENTITY], [[[1]]])
    with pytest.raises(ValueError, match="do not match"):
        recurrences.Walks.of(card, [APERY], [0, 1], [IDENTITY], [LAST])
    for start in (-1, 2**31, 0.5):
        with pytest.raises(ValueError, match="starts"):
            recurrences.Walks.of(card, [APERY], [start], [IDENTITY], [LAST])
    with pytest.raises(TypeError):
        recurrences.Walks.of(card, [APERY], [0], [IDENTITY], [[[0.5], [1]]])
    too_late = card.upload(np.array([2**31], np.uint32))
    with pytest.raises(ValueError, match="starts"):
        next(
            recurrences.products(
                recurrences.Walks(walks.steps, too_late, walks.rows, walks.columns), 1
            )
        )


def reduced(p, q):
    divisor = (math.gcd(p, q) or 1) * (-1 if q < 0 else 1)
    return [p // divisor, q // divisor]


def reduces(card, pairs):
    words = limbs.from_ints([x for pair in pairs for x in pair]).words
    integers = card.upload(words).reshape(len(pairs), 2, -1)
    for on_tensor_cores in {False, has_tensor_cores(card.target)}:
        found = recurrences.to_ints(recurrences.lowest_terms(integers, on_tensor_cores))
        assert found.tolist() == [reduced(*pair) for pair in pairs], on_tensor_cores


def random_fractions(seed, count, bits):
    rng = random.Random(seed)

    def number():
        length = rng.choice([rng.randint(0, bits), rng.randint(0, 60), bits])
        magnitude = rng.choice([rng.getrandbits(length)] * 3 + [2**length + d for d in (-1, 0, 1)])
        return rng.choice([-1, 1]) * magnitude

    return [(number() * common, number() * common) for common in [number() for _ in range(count)]]


def test_small_fractions(card):
    values = [*range(-6, 7), 2**27, -(2**27), 2**28, -(2**28), 2**28 - 1, 2**31 - 1, 1 - 2**31]
    reduces(card, [(p, q) for p in values for q in values])


@pytest.mark.parametrize("bits", [14, 28, 112, 335, 336, 448, 644, 3000])
def test_random_fractions(card, bits):
    reduces(card, random_fractions(bits, 300, bits))


def test_fractions_whose_divsteps_are_far_from_typical(card):
    """Long runs of zero bits fill a leap's matrix twice as fast, and cut it short."""
    odd = 3**900
    pairs = [(odd, odd + (7 << k)) for k in range(0, 3000, 97)]
    pairs += [(odd * 5, 15 << k) for k in range(0, 3000, 101)]
    reduces(card, [*pairs, (odd, odd), (odd, -odd), (1, odd), (odd, 0), (0, -odd)])


def test_words_that_pass_a_carry_along(card):
    """As balanced bytes, these are runs of the largest digit and of the smallest."""
    runs = [int("7f" * n, 16) + d for n in (4, 40, 400, 1200) for d in (0, 1, 2)]
    reduces(card, [(x * sign, y) for x in runs for y in runs for sign in (1, -1)])
    agree(card, [([[[1]]], 0, [[y]], [[x]]) for x in runs for y in (1, -1, 256, 3, runs[4])], 2)


def test_very_long_fractions(card):
    reduces(card, random_fractions(4, 10, 40_000))


def test_long_fractions_take_several_launches(card, monkeypatch):
    monkeypatch.setattr(gcd, "_LIMB_PASSES", 500)
    reduces(card, random_fractions(1, 40, 2500))


def test_lowest_terms_reads_the_diagonal(card):
    matrices = card.upload(np.array([[[[6], [1]], [[1], [-4]]]], np.int32).view(np.uint32))
    assert recurrences.to_ints(recurrences.lowest_terms(matrices)).tolist() == [[-3, 2]]


def test_batches_fit_the_free_memory(card, monkeypatch):
    monkeypatch.setattr(card, "free_bytes", lambda: 60_000)
    assert len(agree(card, apery_walks(range(70)), 30)) > 2
    reduces(card, random_fractions(2, 70, 500))


def test_batches_shrink_when_memory_runs_out(card, monkeypatch):
    allocate, most = card.empty, 120_000

    def scarce(shape, dtype):
        array = allocate(shape, dtype)
        if array.nbytes > most:
            raise MemoryError
        return array

    monkeypatch.setattr(card, "empty", scarce)
    assert len(agree(card, apery_walks(range(600)), 30)) > 1
    reduces(card, random_fractions(3, 330, 500))
    most = 10_000
    with pytest.raises(MemoryError):
        reduces(card, [(3**2000, 3)])


def test_a_card_with_less_memory_than_it_reports(card):
    if card.kind == "opencl":
        pytest.skip("OpenCL has no way to cap a process's memory")
    starts, pool = range(1, 8001), card.cupy.get_default_memory_pool()
    walks = recurrences.Walks.of(card, *zip(*apery_walks(starts), strict=True))
    pool.free_all_blocks()
    pool.set_limit(size=pool.total_bytes() + (32 << 20))
    try:
        n_done = 0
        for members, product in recurrences.products(walks, 400):
            (p,), (q,) = plain(APERY, starts[members[0]], IDENTITY, LAST, 400)
            assert recurrences.to_ints(recurrences.lowest_terms(product)[0]).tolist() == reduced(
                p, q
            )
            assert len(members) < len(starts)
            n_done += len(members)
    finally:
        pool.set_limit(size=0)
    assert n_done == len(starts)
