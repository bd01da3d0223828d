"""Known answers of the residue kernels, from Python's own integers."""

import math

import numpy as np

from modulon import rns
from modulon.device.array_types import HostArray
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.rns import Basis, Instruction, OpCodes, Program, recurrences, reference
from modulon.rns.backends import gpu_walks
from modulon.rns.programs.route import Route
from modulon.selftest import expect

_BASIS = Basis([2**31 - 1, 3, 2**31 - 19, 65537])


def _residues(*shape: int) -> HostArray:
    """Make Python integers, most of them just below their prime, where sums overflow."""
    gaps = 1 + np.arange(math.prod(shape), dtype=object).reshape(shape) ** 3 % 1000
    return np.array([-gaps % p for p in _BASIS.primes])


def _reduced(values: HostArray) -> list[object]:
    return [(row % p).tolist() for row, p in zip(values, _BASIS.primes, strict=True)]


def _elementwise(device: Device) -> None:
    a, b = _residues(2, 37).swapaxes(0, 1)
    a_montgomery = _BASIS.to_montgomery(a, device=device)
    found_and_known = {
        "a sum": (_BASIS.add(a, b, device=device), a + b),
        "a difference": (_BASIS.subtract(a, b, device=device), a - b),
        "a negation": (_BASIS.negate(a, device=device), -a),
        "a product": (_BASIS.multiply(a, b, device=device), a * b),
        "a power": (_BASIS.power(a, 11, device=device), a**11),
        "Montgomery form": (a_montgomery, a << 32),
        "the way back from it": (_BASIS.from_montgomery(a_montgomery, device=device), a),
        "its product": (_BASIS.montgomery_multiply(a_montgomery, b, device=device), a * b),
        "Barrett's reduction": (_BASIS.reduce(4 * a * b, device=device), 4 * a * b),
        "Montgomery's reduction": (_BASIS.montgomery_reduce(a << 33, device=device), 2 * a),
    }
    for what, (found, known) in found_and_known.items():
        expect(what, found.tolist(), _reduced(known))
    halves = _BASIS.inverse([2] * 4, device=device).tolist()
    expect("an inverse", halves, [(p + 1) // 2 for p in _BASIS.primes])


def _matrix_products(device: Device) -> None:
    for count, m in (19, 4), (9, 7), (5, 16), (1, 25):
        a, b = _residues(2, count, m, m).swapaxes(0, 1)
        expect(
            f"a product at m = {m}", _BASIS.matmul(a, b, device=device).tolist(), _reduced(a @ b)
        )


def _reconstruction(device: Device) -> None:
    basis = Basis.standard(70)
    half = basis.modulus // 2
    values = [0, -1, half, -half, *((-7) ** k for k in range(0, 700, 9))]
    residues = basis.encode(values, device=device)
    expect("an encoding", residues.tolist(), [[x % p for x in values] for p in basis.primes])
    expect("the CRT's agreement", basis.decode(residues, device=device).tolist() == values, True)
    digits = basis.mixed_radix(residues[:, 2], device=device).tolist()
    expect("Garner's digits", digits, [p // 2 for p in basis.primes])
    expect("signs", basis.sign(residues[:, :4], device=device).tolist(), [0, -1, 1, -1])
    log = float(basis.log_magnitude(residues[:, -1], device=device))
    expect("a logarithm", round(log / math.log(7), 9), 693)
    ratio = float(basis.ratio(residues[:, -1], residues[:, -2], device=device))
    expect("a ratio", round(ratio, 5), -(7**9))


def _walks(device: Device) -> None:
    lines = [(OpCodes.LOAD_X, 0, 0, 0), (OpCodes.LOAD_C, 1, 0, 0), (OpCodes.POW3, 2, 0, 0)]
    lines += [(OpCodes.SUB, 2, 2, 1), (OpCodes.MULINV, 3, 1, 0)]
    program = Program(2, 1, [Instruction(*line) for line in lines], [0, 1, 3, 2], 4, [-5])
    basis, route = Basis.standard(3), Route(program, (-5,), [1], 41)
    walks = rns.walk(program, [[2], [-7]], [1], 41, basis=basis, device=device)
    known = [reference.walk(route, [2], p)[0] for p in basis.primes]
    expect("a walk", walks.residues[:, 0].tolist(), known)
    expect("the mask of live walks", walks.alive.tolist(), [True, False])
    scores = walks.log_norms[1, 0], walks.ratios[1, 0]
    agree = np.allclose(scores, reference.scores(route, [2], 41), 1e-10, 0)
    expect("the scores' agreement", agree, True)


def _exact_walks(device: Device) -> None:
    """Apery's continued fraction, by each way that the device has of multiplying its steps."""
    if not isinstance(device, Gpu):
        return
    depth = 8 if device.target.on_cpu else 300
    p, q = 0, 1
    for n in range(depth, 0, -1):
        p, q = -(n**6) * q, p + (34 * n**3 + 51 * n**2 + 27 * n + 5) * q
    step = [[[0], [0, 0, 0, 0, 0, 0, -1]], [[1], [5, 27, 51, 34]]]
    walks = recurrences.Walks.of(device, [step], [1], [[[1, 5], [0, 1]]], [[[0], [1]]])
    for method in recurrences.methods(device):
        ((_, product),) = recurrences.products(walks, depth, method)
        expect(f"the walk by {method}", recurrences.to_ints(product).tolist(), [[[p + 5 * q], [q]]])
    reduced = [(p + 5 * q) // math.gcd(p, q), q // math.gcd(p, q)]
    for on_tensor_cores in {False, len(recurrences.methods(device)) > 1}:
        found = recurrences.to_ints(recurrences.lowest_terms(product, on_tensor_cores))
        expect("its lowest terms", found.tolist(), [reduced])


def _compiled_walks(device: Device) -> None:
    if isinstance(device, Gpu):
        with gpu_walks.always_compiling():
            _walks(device)


def _top_k(device: Device) -> None:
    scores = np.array([math.nan, *(k * k % 13 - 6 for k in range(600))])
    best = rns.top_k(scores, 5, largest=True, device=device)
    expect("the top five", best.tolist(), [6, 9, 19, 22, 32])


CHECKS = {
    "elementwise arithmetic": _elementwise,
    "matrix products": _matrix_products,
    "encoding and reconstruction": _reconstruction,
    "walks": _walks,
    "compiled walks": _compiled_walks,
    "exact walks": _exact_walks,
    "top-k": _top_k,
}
