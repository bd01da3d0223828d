import math
import random
from types import SimpleNamespace

import numpy as np
import pytest

from modulon.bigint import limbs
from modulon.cmf.sweep.plan import Plan
from modulon.device import registry
from modulon.device.program import Target
from modulon.rns import recurrences
from modulon.rns.backends.gpu_crt import has_tensor_cores
from modulon.rns.recurrences.backends import (
    block_products,
    bounds,
    gcd,
    residues,
    schedule,
    tensor_cores,
)

APERY = [[[0], [0, 0, 0, 0, 0, 0, -1]], [[1], [5, 27, 51, 34]]]
IDENTITY, LAST = [[1, 0], [0, 1]], [[0], [1]]


@pytest.fixture
def the_gpu(gpu):
    return registry.get(gpu)


@pytest.fixture
def tensor_gpu(the_gpu):
    if not has_tensor_cores(the_gpu.target):
        pytest.skip("tensor cores need an NVIDIA GPU from sm_80 on, under cuda")
    return the_gpu


def plain(step, start, rows, columns, depth):
    product = np.array(columns, object)
    for n in reversed(range(start, start + depth)):
        matrix = [[sum(c * n**k for k, c in enumerate(entry)) for entry in row] for row in step]
        product = np.array(matrix, object) @ product
    return (np.array(rows, object) @ product).tolist()


def agree(the_gpu, batch, depth, methods=None):
    """`batch` has a step, a start, rows and columns for each walk. Returns the groups' sizes."""
    walks = recurrences.Walks.of(the_gpu, *zip(*batch, strict=True))
    known = {index: plain(*walk, depth) for index, walk in enumerate(batch)}
    for method in methods or recurrences.methods(the_gpu):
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


def test_apery_convergent(the_gpu):
    walks = recurrences.Walks.of(the_gpu, [APERY], [1], [[[1, 5], [0, 1]]], [LAST])
    ((_, product),) = recurrences.products(walks, 2)
    assert recurrences.to_ints(product).tolist() == [[[312120], [62531]]]


@pytest.mark.parametrize(("n", "number"), [(4, 33001), (6, 21460825), (8, 16367912425)])
def test_apery_numbers(the_gpu, n, number):
    """The first row of the walk ends on n!^3 times term n of OEIS A005259."""
    walks = recurrences.Walks.of(the_gpu, [APERY], [1], [[[1, 5]]], [LAST])
    for method in recurrences.methods(the_gpu):
        ((_, product),) = recurrences.products(walks, n - 1, method)
        assert recurrences.to_ints(product).item() == math.factorial(n) ** 3 * number


@pytest.mark.parametrize("depth", [0, 1, 2, 60])
@pytest.mark.parametrize(
    ("shape", "bits"), [((2, 2, 1), 31), ((3, 2, 2), 90), ((2, 5, 1), 3), ((1, 1, 1), 700)]
)
def test_random_walks(the_gpu, shape, bits, depth):
    agree(the_gpu, random_walks(depth, 9, shape, bits), depth)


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
def test_steps_of_other_shapes(the_gpu, shape, bits, degree):
    agree(the_gpu, random_walks(bits, 4, shape, bits, degree), 23)


def walks_of_6f5(*trajectories):
    start = ["9/8", "7/8", "3/4", "2/3", "5/8", "1/2", *["3/2"] * 5]
    plan = Plan.of(
        {"field": {"p": 6, "q": 5, "z": 1}, "start": [start], "trajectory": trajectories}
    )
    steps = [plan.source.candidate(plan.space[k]).walk.step for k in range(len(trajectories))]
    identity = np.eye(5, dtype=int).tolist()
    return [
        ([[[*map(int, e.coeffs())] for e in row] for row in step.matrix], 0, identity[:2], identity)
        for step in steps
    ]


def test_steps_of_6f5(the_gpu):
    batch = walks_of_6f5([1, 0, -1, 0, 1, 0, 1, 0, 0, 1, 1], [2, -1, 0, 1, -2, 1, 2, -2, 0, 1, 2])
    assert max(len(entry) for row in batch[1][0] for entry in row) > 30
    agree(the_gpu, batch, 45)


def test_large_steps_of_new_shapes_need_no_new_program(the_gpu, compiled):
    def walk(size, bits, degree):
        agree(the_gpu, random_walks(degree, 3, (2, size, size), bits, degree), 9, [None])

    for size in (2, 5):
        walk(size, 60, 12)
    known = {*the_gpu._programs}
    for shape in [(2, 160, 35), (2, 400, 60), (5, 99, 17), (5, 400, 60)]:
        walk(*shape)
    assert {*the_gpu._programs} == known


@pytest.mark.parametrize("n_rows", [1, 2, 3])
@pytest.mark.parametrize("value", [2**126 - 1, 1 - 2**126, 2**126, -(2**127), 2**254 - 1])
def test_large_steps_that_fill_their_words(the_gpu, value, n_rows, monkeypatch):
    monkeypatch.setattr(residues, "_STEP_BYTES", 400)  # so that the walk takes several launches
    step = [[[value, *[0] * 10], [-value]], [[1], [value]]]
    agree(the_gpu, [(step, 0, [[1, -1], [2, 0], [0, 3]][:n_rows], IDENTITY)] * 2, 7)


@pytest.mark.parametrize(
    ("count", "n_coefficients", "depth", "method"),
    [
        (3, 7, 200, "residues"),
        (3, 36, 200, "single steps"),
        (3, 36, 100_000, "residues"),
        (100, 7, 200, "single steps"),
        (10_000, 7, 200, "block products"),
    ],
)
def test_the_choice_of_method_on_tensor_cores(count, n_coefficients, depth, method):
    class OnAnH100(np.ndarray):
        device = SimpleNamespace(target=Target("cuda", 90))

    shapes = (2, 2, n_coefficients, 1), (), (2, 2, 1), (2, 2, 1)
    arrays = (np.empty((count, *shape), np.uint32).view(OnAnH100) for shape in shapes)
    walks = recurrences.Walks(*arrays)
    assert schedule._fastest(walks, depth, 300 * depth) == method
    when_repeated = "block products" if depth == 200 else "residues"
    assert schedule._fastest(walks, depth, 300 * depth, is_repeated=True) == when_repeated


@pytest.mark.parametrize("value", [2**27 - 1, -(2**27), 2**55 - 1, -(2**31), 2**31, 1 - 2**254])
def test_steps_that_reach_their_bound(the_gpu, value):
    agree(the_gpu, [([[[value]] * 2] * 2, 0, [[value, value]], [[value], [value]])], 80)


def test_long_rows_and_columns(the_gpu):
    long = [[3**4000, -(7**2000)], [-1, 1 << 9000]]
    agree(the_gpu, [(APERY, 1, long, LAST), (APERY, 1, IDENTITY, [row[:1] for row in long])], 30)


def lowest_digits(n_bytes):
    """Give the number whose balanced digits are all -128."""
    return -int("80" * n_bytes, 16)


@pytest.mark.parametrize(("size", "n_segments"), [(1, 9), (3, 33), (2, 70), (1, 3000)])
def test_tensor_cores_sum_the_largest_digits(tensor_gpu, size, n_segments):
    """Every product of digits is 2^14, so the last case reaches three quarters of 2^31."""
    x = lowest_digits(32 * n_segments)
    walk = [[[x]] * size] * size, 0, [[1] * size], [[x]] * size
    walks = recurrences.Walks.of(tensor_gpu, *zip(walk))
    plan = block_products.longest_blocks(walks, bounds.step_bounds(walks), 1, False)
    if not tensor_cores.fits(walks, plan):
        pytest.skip("this GPU has too little shared memory for the longest entries")
    agree(tensor_gpu, [walk], 1, ["single steps"])


@pytest.mark.parametrize("n_words", [7, 8, 9, 63, 64, 65, 255, 256, 257, 512])
def test_carries_cross_segments_tiles_and_strips(tensor_gpu, n_words):
    """Adding 1 or -1 carries through every word of a run of the largest or the smallest digit."""
    runs = int("7f" * 4 * n_words, 16), lowest_digits(4 * n_words), 2 ** (32 * n_words) - 1
    step = [[[1], [1]], [[1], [-1]]]
    agree(tensor_gpu, [(step, 0, IDENTITY, [[x], [1]]) for x in runs], 1, ["single steps"])


def test_a_column_may_wrap_on_the_way_to_a_short_result(the_gpu):
    """The rows ignore the column's first number, which grows far beyond the result's bound."""
    agree(the_gpu, [([[[3**60], [1]], [[0], [-1, -1]]], 1, [[0, 1]], [[7**1500], [1]])], 70)


@pytest.mark.parametrize(
    ("size", "bits"), [(1, 447), (2, 447), (3, 223), (4, 111), (5, 83), (6, 55)]
)
def test_block_products_of_the_longest_entries(tensor_gpu, size, bits):
    most, ones = 2**bits - 3, [[1] * size] * size
    steps = [
        [[[most * sign ** (i * j + k)] for j in range(size)] for i in range(size)]
        for sign, k in ((1, 0), (-1, 0), (-1, 1))
    ]
    batch = [(step, 0, ones, ones) for step in steps]
    walks = recurrences.Walks.of(tensor_gpu, *zip(*batch, strict=True))
    assert block_products.longest_blocks(walks, bounds.step_bounds(walks), 19, True).n_steps > 1
    agree(tensor_gpu, batch, 19, ["block products"])


def test_a_deep_walk_takes_several_launches(the_gpu, monkeypatch):
    monkeypatch.setattr(tensor_cores, "_BLOCK_BYTES", 1100)
    agree(the_gpu, apery_walks([1, 40]), 190)


def test_deep_walks_are_grouped_by_size_and_do_not_wrap(the_gpu):
    assert agree(the_gpu, apery_walks([1, 2**31 - 1, 900, 2**30, 0]), 700) == [2, 3]


def test_compiled_kernels(the_gpu, compiled):
    agree(the_gpu, apery_walks([1, 9, 50]), 101)


def test_the_bound_is_tight(the_gpu):
    walks = recurrences.Walks.of(the_gpu, [APERY], [1], [IDENTITY], [LAST])
    (bits,) = bounds.bound_bits(walks, 1000)
    actual = plain(APERY, 1, IDENTITY, LAST, 1000)[1][0].bit_length()
    assert actual <= bits < 1.015 * actual


def test_a_walk_too_large_to_bound_is_refused(the_gpu):
    walks = recurrences.Walks.of(the_gpu, [[[[2**40_000]]]], [0], [[[1]]], [[[1]]])
    assert bounds.bound_bits(walks, 99_000)[0] > 99_000 * 40_000
    with pytest.raises(ValueError, match="4 billion bits"):
        next(recurrences.products(walks, 110_000))


def test_bad_batches(the_gpu):
    walks = recurrences.Walks.of(the_gpu, [APERY], [0], [IDENTITY], [LAST])
    assert list(recurrences.products(walks[:0], 5)) == []
    with pytest.raises(ValueError, match="depth"):
        next(recurrences.products(walks, -1))
    with pytest.raises(ValueError, match="do not match"):
        recurrences.Walks.of(the_gpu, [APERY], [0], [IDENTITY], [[[1]]])
    with pytest.raises(ValueError, match="do not match"):
        recurrences.Walks.of(the_gpu, [APERY], [0, 1], [IDENTITY], [LAST])
    for start in (-1, 2**31, 0.5):
        with pytest.raises(ValueError, match="starts"):
            recurrences.Walks.of(the_gpu, [APERY], [start], [IDENTITY], [LAST])
    with pytest.raises(TypeError):
        recurrences.Walks.of(the_gpu, [APERY], [0], [IDENTITY], [[[0.5], [1]]])
    too_late = the_gpu.upload(np.array([2**31], np.uint32))
    with pytest.raises(ValueError, match="starts"):
        next(
            recurrences.products(
                recurrences.Walks(walks.steps, too_late, walks.rows, walks.columns), 1
            )
        )


def reduced(p, q):
    divisor = (math.gcd(p, q) or 1) * (-1 if q < 0 else 1)
    return [p // divisor, q // divisor]


def reduces(the_gpu, pairs):
    words = limbs.from_ints([x for pair in pairs for x in pair]).words
    integers = the_gpu.upload(words).reshape(len(pairs), 2, -1)
    for on_tensor_cores in {False, has_tensor_cores(the_gpu.target)}:
        found = recurrences.to_ints(recurrences.lowest_terms(integers, on_tensor_cores))
        assert found.tolist() == [reduced(*pair) for pair in pairs], on_tensor_cores


def random_fractions(seed, count, bits):
    rng = random.Random(seed)

    def number():
        length = rng.choice([rng.randint(0, bits), rng.randint(0, 60), bits])
        magnitude = rng.choice([rng.getrandbits(length)] * 3 + [2**length + d for d in (-1, 0, 1)])
        return rng.choice([-1, 1]) * magnitude

    return [(number() * common, number() * common) for common in [number() for _ in range(count)]]


def test_apery_convergents_in_lowest_terms(the_gpu):
    """Apery's approximations to zeta(3) begin 6/5, 351/292, 62531/52020, 11424695/9504288."""
    walks = recurrences.Walks.of(the_gpu, [APERY], [1], [[[0, 6], [1, 5]]], [LAST])
    for depth, fraction in enumerate([[6, 5], [351, 292], [62531, 52020], [11424695, 9504288]]):
        ((_, product),) = recurrences.products(walks, depth)
        for on_tensor_cores in {False, has_tensor_cores(the_gpu.target)}:
            found = recurrences.lowest_terms(product, on_tensor_cores)
            assert recurrences.to_ints(found).tolist() == [fraction]


def test_small_fractions(the_gpu):
    values = [*range(-6, 7), 2**27, -(2**27), 2**28, -(2**28), 2**28 - 1, 2**31 - 1, 1 - 2**31]
    reduces(the_gpu, [(p, q) for p in values for q in values])


@pytest.mark.parametrize("bits", [14, 28, 112, 335, 336, 448, 644, 3000])
def test_random_fractions(the_gpu, bits):
    reduces(the_gpu, random_fractions(bits, 300, bits))


def test_fractions_whose_divsteps_are_far_from_typical(the_gpu):
    """Long runs of zero bits fill a jump's transition matrix twice as fast, and cut it short."""
    odd = 3**900
    pairs = [(odd, odd + (7 << k)) for k in range(0, 3000, 97)]
    pairs += [(odd * 5, 15 << k) for k in range(0, 3000, 101)]
    reduces(the_gpu, [*pairs, (odd, odd), (odd, -odd), (1, odd), (odd, 0), (0, -odd)])


@pytest.mark.parametrize("n_words", [63, 76, 77, 78, 152, 153, 2400])
def test_long_jumps_with_the_largest_transition_matrices(tensor_gpu, n_words):
    """While g's low bits are zeros, f's entry doubles at each step. The pairs fill their words."""
    top = 2 ** (32 * n_words - 1) - 1
    half = 2 ** (16 * n_words)
    reduces(tensor_gpu, [(top, 0), (-top, top), (top, top - half), (-top, half), (3, 3 * half)])


def test_words_that_pass_a_carry_along(the_gpu):
    """As balanced bytes, these are runs of the largest digit and of the smallest."""
    runs = [int("7f" * n, 16) + d for n in (4, 40, 400, 1200) for d in (0, 1, 2)]
    reduces(the_gpu, [(x * sign, y) for x in runs for y in runs for sign in (1, -1)])
    agree(the_gpu, [([[[1]]], 0, [[y]], [[x]]) for x in runs for y in (1, -1, 256, 3, runs[4])], 2)


def test_very_long_fractions(the_gpu):
    reduces(the_gpu, random_fractions(4, 10, 40_000))


def test_long_fractions_take_several_launches(the_gpu, monkeypatch):
    monkeypatch.setattr(gcd, "_LIMB_PASSES", 500)
    reduces(the_gpu, random_fractions(1, 40, 2500))


def test_lowest_terms_reads_the_diagonal(the_gpu):
    matrices = the_gpu.upload(np.array([[[[6], [1]], [[1], [-4]]]], np.int32).view(np.uint32))
    assert recurrences.to_ints(recurrences.lowest_terms(matrices)).tolist() == [[-3, 2]]


def test_batches_fit_the_free_memory(the_gpu, monkeypatch):
    monkeypatch.setattr(the_gpu, "free_bytes", lambda: 60_000)
    assert len(agree(the_gpu, apery_walks(range(70)), 30)) > 2
    reduces(the_gpu, random_fractions(2, 70, 500))


def test_batches_shrink_when_memory_runs_out(the_gpu, monkeypatch):
    allocate, most = the_gpu.empty, 120_000

    def scarce(shape, dtype):
        array = allocate(shape, dtype)
        if array.nbytes > most:
            raise MemoryError
        return array

    monkeypatch.setattr(the_gpu, "empty", scarce)
    assert len(agree(the_gpu, apery_walks(range(600)), 30)) > 1
    reduces(the_gpu, random_fractions(3, 330, 500))
    most = 10_000
    with pytest.raises(MemoryError):
        reduces(the_gpu, [(3**2000, 3)])


def test_a_gpu_with_less_memory_than_it_reports(the_gpu):
    if the_gpu.kind == "opencl":
        pytest.skip("OpenCL has no way to cap a process's memory")
    starts, pool = range(1, 8001), the_gpu.cupy.get_default_memory_pool()
    walks = recurrences.Walks.of(the_gpu, *zip(*apery_walks(starts), strict=True))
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
