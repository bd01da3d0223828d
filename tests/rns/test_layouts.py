"""Every operation on arrays, however they lie in memory, and from threads and forked processes."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from rns_support import ODD, edge_residues
from sympy.abc import x

from modulon import rns

PROGRAM = rns.compile_matrix([[0, x**2], [1, x]], [x])
RESIDUES = edge_residues(ODD, (6, 4, 4))
CALLS = {
    "multiply": lambda a, **where: ODD.multiply(a, a, **where),
    "power": lambda a, **where: ODD.power(a, 5, **where),
    "reduce": ODD.reduce,
    "matmul": lambda a, **where: ODD.matmul(a, a, **where),
    "encode": ODD.encode,
    "decode": ODD.decode,
    "decode_limbs": ODD.decode_limbs,
    "mixed_radix": ODD.mixed_radix,
    "sign": ODD.sign,
    "integers": lambda a, **where: rns.matmul(a, a, **where),
    "walk": lambda a, **where: rns.walk(PROGRAM, a[0, :, 0, :1], [1], 3, **where).integers(),
    "top_k": lambda a, **where: rns.top_k(a[0, :, 0, 0], 4, **where),
}


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


LAYOUTS = [
    misaligned,
    read_only,
    np.asfortranarray,
    lambda array: array.astype(array.dtype.newbyteorder()),
    lambda array: np.repeat(array, 2, axis=1)[:, ::2],
    lambda array: np.flip(np.flip(array).copy()),
]


@pytest.mark.parametrize("name", CALLS)
def test_the_layout_does_not_matter(fast_device, name):
    known = CALLS[name](RESIDUES, device="python").tolist()
    for layout in LAYOUTS:
        assert CALLS[name](layout(RESIDUES), device=fast_device).tolist() == known
    assert CALLS[name](RESIDUES[:, :0], device=fast_device).size == 0


@pytest.mark.parametrize("name", ["multiply", "power", "matmul", "mixed_radix"])
@pytest.mark.parametrize("shift", [-5, 0, 5])
def test_out_may_overlap_the_operands(fast_device, name, shift):
    memory = np.zeros(RESIDUES.size + 10, np.uint32)
    a, out = (memory[k : k + RESIDUES.size].reshape(RESIDUES.shape) for k in (5, 5 + shift))
    a[...] = RESIDUES
    assert (CALLS[name](a, out=out, device=fast_device) == CALLS[name](RESIDUES)).all()


def everything(device):
    return [call(RESIDUES, device=device).tolist() for call in CALLS.values()]


def test_calls_from_many_threads(fast_device):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(everything, [fast_device] * 8)) == [everything("cpu")] * 8


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_calls_after_a_fork():
    known = everything("cpu")
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(everything, ["cpu"]).get(60) == known
