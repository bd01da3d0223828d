"""Exact products of matrices of Python integers. Each sizes its own basis, so none can wrap."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from modulon.arguments import sequence
from modulon.bigint import limbs
from modulon.bigint.printing import printable
from modulon.device import arrays, memory
from modulon.device.array_types import Array, ArrayLike, HostArray
from modulon.device.arrays import Call
from modulon.device.base import Device, DeviceName, KernelRun, record_kernel
from modulon.errors import InputError
from modulon.rns import crt, moduli, operands
from modulon.rns.backends import backend_for
from modulon.rns.backends.protocol import Run


def matmul(a: ArrayLike, b: ArrayLike, *, device: DeviceName = None) -> HostArray:
    """Multiply matrices of integers of any size, exactly.

    Parameters
    ----------
    a : array_like, shape (..., rows, inner)
        Nested lists, an array of integers, or a matrix of SymPy or python-flint.
    b : array_like, shape (..., inner, columns)
        The same. The batch axes of the two broadcast, as in NumPy.
    device : str, optional
        Where to work. The default is where `a` is.

    Returns
    -------
    numpy.ndarray of Python integers, shape (..., rows, columns)

    Raises
    ------
    ValueError
        If the shapes do not fit.
    TypeError
        If an entry is not an integer.

    Examples
    --------
    >>> matmul([[2**100, 1]], [[2**100], [-1]]).tolist() == [[2**200 - 1]]
    True
    """
    with Call(a, device) as call:
        return _product(call.device, _read(call, a, "a"), _read(call, b, "b"))


def chain(factors: Iterable[ArrayLike], *, device: DeviceName = None) -> HostArray:
    """Compute ``factors[0] @ factors[1] @ ...`` exactly.

    It is a balanced tree of products, so only the last few need a large basis.

    Parameters
    ----------
    factors : iterable of array_like
        Matrices or batches of them, each as `matmul` takes it.
    device : str, optional
        Where to work. The default is where the first factor is.

    Returns
    -------
    numpy.ndarray of Python integers, shape (..., rows, columns)

    Raises
    ------
    ValueError
        If there is no factor, or the shapes of two neighbours do not fit.
    TypeError
        If an entry is not an integer.

    Examples
    --------
    >>> chain([[[1, 1], [1, 0]]] * 100)[0, 1]
    354224848179261915075
    """
    if home := arrays.home_of(factors):
        with Call(factors, None) as call:
            device, factors = device or home, arrays.move(call.array(factors), None)
    given = sequence(factors, "factors")
    if not given:
        raise InputError("a chain needs at least one factor")
    with Call(given[0], device) as call:
        level = [_read(call, factor, f"factors[{i}]") for i, factor in enumerate(given)]
        for i in range(len(level) - 1):
            if level[i].shape[-1] != level[i + 1].shape[-2]:
                raise InputError(
                    f"cannot multiply factors {i} and {i + 1}, "
                    f"of shapes {level[i].shape} and {level[i + 1].shape}"
                )
        while len(level) > 1:
            level = _pair_up(call.device, level)
        if len(given) > 1:
            return level[0]
        return printable(level[0].astype(object), limbs.bit_length(level[0]))


def _pair_up(device: Device, factors: list[HostArray]) -> list[HostArray]:
    """Multiply neighbours. Pairs of the same shapes make one batch."""
    batches = defaultdict(list)
    for i in range(0, len(factors) - 1, 2):
        batches[factors[i].shape, factors[i + 1].shape].append(i)
    products = factors[::2]
    for shapes, members in batches.items():
        ndim = max(map(len, shapes))
        left, right = (
            np.stack([factors[i + side] for i in members], dtype=object).reshape(
                len(members), *[1] * (ndim - len(shape)), *shape
            )
            for side, shape in enumerate(shapes)
        )
        for i, product in zip(members, _product(device, left, right), strict=True):
            products[i // 2] = product
    return products


def _read(call: Call, data: object, name: str) -> HostArray:
    array = limbs.read_integers(call, data, name)
    if array.ndim < 2:
        raise InputError(f"{name} has shape {array.shape}; it must be a matrix or a batch of them")
    return array if isinstance(array, np.ndarray) else arrays.move(array, None)


def _product(device: Device, a: HostArray, b: HostArray) -> HostArray:
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        batch = None
    if batch is None or a.shape[-1] != b.shape[-2]:
        raise InputError(f"cannot multiply matrices of shapes {a.shape} and {b.shape}")
    product = np.zeros((math.prod(batch), a.shape[-2], b.shape[-1]), object)
    if product.size and a.shape[-1]:
        left, right = (
            np.broadcast_to(x, batch + x.shape[-2:]).reshape(-1, *x.shape[-2:]) for x in (a, b)
        )
        bits = limbs.bit_length(a), limbs.bit_length(b)
        if sum(bits) > backend_for(device).max_product_bits:
            _fill_by_flint(left, right, product)
        else:
            _fill_by_residues(device, left, right, product, bits)
        product = printable(product, sum(bits) + a.shape[-1].bit_length())
    return product.reshape(*batch, *product.shape[1:])


def _fill_by_flint(a: HostArray, b: HostArray, product: HostArray) -> None:
    from flint import fmpz_mat

    record_kernel(KernelRun("rns.matmul", "cpu", "FLINT"))
    for left, right, result in zip(a, b, product, strict=True):
        entries = (fmpz_mat(left.tolist()) * fmpz_mat(right.tolist())).entries()
        result.flat = list(map(int, entries))


def _fill_by_residues(
    device: Device, a: HostArray, b: HostArray, product: HostArray, bits: tuple[int, int]
) -> None:
    """Multiply stacks of matrices in residues. `bits` bounds the entries of each stack."""
    (count, n_rows, inner), n_columns = a.shape, b.shape[2]
    basis = moduli.standard(moduli.rounded_prime_count(sum(bits) + (inner - 1).bit_length()))
    matrix_bytes = 4 * len(basis) * (inner * (n_rows + n_columns) + n_rows * n_columns)
    longest = max(n_rows, inner, n_columns)
    if matrix_bytes > 2 * memory.PIECE_BYTES and longest > 1:
        for half in slice(longest // 2), slice(longest // 2, None):
            if longest == n_rows:
                _fill_by_residues(device, a[:, half], b, product[:, half], bits)
            elif longest == n_columns:
                _fill_by_residues(device, a, b[:, :, half], product[:, :, half], bits)
            else:
                earlier = product.copy()
                _fill_by_residues(device, a[:, :, half], b[:, half], product, bits)
                product += earlier if half.start else 0
        return

    fault = operands.new_fault(device)  # Never set: the residues are our own.
    backend = backend_for(device)
    for piece in memory.cut(count, matrix_bytes, backend.product_bytes):
        left = _encode(device, basis, a[piece], bits[0])
        right = _encode(device, basis, b[piece], bits[1])
        residues = arrays.empty(device, (len(left), n_rows, n_columns), np.uint32)
        backend.matmul(Run(basis, 0, piece.stop - piece.start, left, right, fault), residues)
        integers = crt.decode(device, basis, residues.reshape(len(basis), -1), True, fault)
        product[piece] = integers.reshape(-1, n_rows, n_columns)


def _encode(device: Device, basis: moduli.Moduli, matrices: HostArray, bits: int) -> Array:
    residues = arrays.empty(device, (len(basis), matrices.size), np.uint32)
    crt.encode(device, basis, limbs.from_array(matrices, bits), residues, slice(0, matrices.size))
    return residues.reshape(-1, *matrices.shape[1:])
