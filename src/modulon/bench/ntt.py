"""Benchmarks of transforms beside sppark's and Winterfell's, and of products beside FLINT's."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from modulon import ntt, to_device, to_host
from modulon.bench.measure import Row, Settings, baseline_scale, confirm, seconds
from modulon.device import cores, cpu
from modulon.device.array_types import HostArray, ResultArray
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.field import prime_fields
from modulon.ntt import BABYBEAR, GOLDILOCKS

_SPPARK = "sppark on an H100"
_SPPARK_MICROSECONDS = {(1 << 20,): 53, (1 << 24,): 746, (64, 1 << 20): 2399}
_ALONE_TARGET_MICROSECONDS = {1 << 20: 50, 1 << 24: 360}
_WINTERFELL_MILLISECONDS = 26.6
_PRODUCT_MODULI = {"998244353": 998244353, "10^9 + 7": 10**9 + 7, "2^64 - 59": 2**64 - 59}


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    small = settings.small(device)
    if isinstance(device, Gpu):
        yield from _gpu_rows(device, small)
    else:
        yield from _cpu_transforms(1 << (12 if small else 20), small)
        yield from _cpu_products(1 << (11 if small else 20), small)


def _random(modulus: int, *shape: int, seed: int = 0) -> HostArray:
    dtype = np.uint32 if modulus < 2**32 else np.uint64
    return np.random.default_rng(seed).integers(0, modulus, shape, dtype)


def _power(size: int) -> str:
    return f"2^{size.bit_length() - 1}"


def _gpu_rows(gpu: Gpu, small: bool) -> Iterator[Row]:
    long, tall, wide = (1 << 14, 1 << 12, 4) if small else (1 << 24, 1 << 20, 64)

    def row(
        work: str,
        operation: Callable[..., ResultArray],
        *inputs: HostArray,
        alone: bool = False,
        **keywords: int,
    ) -> Row:
        """Time on the GPU what the CPU has confirmed. Plain transforms have a peer.

        A call that is timed `alone` starts on an idle GPU, and is waited for.
        """
        expected = operation(*inputs, **keywords)
        there = [to_device(array, gpu) for array in inputs]
        run = partial(operation, *there, out=to_device(np.empty_like(expected), gpu), **keywords)
        confirm(np.array_equal(to_host(run()), expected), work)
        if alone:
            time = seconds(run, gpu, samples=7 if small else 101) * 1e6
        else:
            time = seconds(run, gpu, calls=2 if small or expected.size > 1 << 26 else 20) * 1e6
        confirm(np.array_equal(to_host(run()), expected), work)  # by now a plan is replayed
        plain = operation is ntt.forward and "modulus" not in keywords
        peer = _SPPARK_MICROSECONDS.get(inputs[0].shape) if plain else None
        if peer is None:
            return Row(work, str(gpu), time, "µs")
        target = peer / 2 if inputs[0].size > tall else None
        target = _ALONE_TARGET_MICROSECONDS[inputs[0].size] if alone else target
        return Row(work, str(gpu), time, "µs", _SPPARK, peer, quoted=True, target=target)

    vector, name = _random(GOLDILOCKS, long), _power(long)
    yield row(f"NTT {name}", ntt.forward, vector)
    yield row(f"NTT {name}, check=False", ntt.forward, vector, check=False)
    yield row(f"NTT {name}, timed alone", ntt.forward, vector, alone=True)
    yield row(f"inverse NTT {name}", ntt.inverse, vector)
    yield row(f"BabyBear NTT {name}", ntt.forward, _random(BABYBEAR, long), modulus=BABYBEAR)
    yield row(f"NTT {_power(tall)}", ntt.forward, vector[:tall])
    yield row(f"NTT {_power(tall)}, check=False", ntt.forward, vector[:tall], check=False)
    yield row(f"NTT {_power(tall)}, timed alone", ntt.forward, vector[:tall], alone=True)
    if gpu.free_bytes() > 64 * vector.nbytes and gpu.max_array_bytes >= 16 * vector.nbytes:
        yield row(f"NTT {_power(16 * long)}", ntt.forward, _random(GOLDILOCKS, 16 * long))

    columns, name = _random(GOLDILOCKS, wide, tall), f"{_power(tall)} x {wide}"
    yield row(f"NTT {name}, contiguous columns", ntt.forward, columns, axis=1)
    yield row(f"NTT {name}, contiguous rows", ntt.forward, columns.reshape(tall, wide))
    yield row(f"extend {_power(tall)} x 8, blowup 8", ntt.extend, _random(GOLDILOCKS, tall, 8))
    for label, modulus in _PRODUCT_MODULI.items():
        f, g = (_random(modulus, tall, seed=seed) for seed in range(2))
        yield row(f"multiply {_power(tall)} terms mod {label}", ntt.multiply, f, g, modulus=modulus)


def _is_transform(coefficients: HostArray, values: HostArray, p: int) -> bool:
    """Say whether FLINT finds the same values at some of the points."""
    from flint import nmod_poly

    polynomial, size = nmod_poly(coefficients.tolist(), p), len(values)
    root = prime_fields.get(p).root(size)
    places = range(1, size, size // 7)
    return all(int(polynomial(pow(root, i, p))) == int(values[i]) for i in places)


def _cpu_transforms(size: int, small: bool) -> Iterator[Row]:
    with cores.limits(isa="avx2" if "avx2" in cpu.isa_caps() else None):
        narrower = cpu.isa_of("ntt.goldilocks_pass")
    widest = cpu.isa_of("ntt.goldilocks_pass")
    setups = dict.fromkeys([(narrower, 1), (widest, 1), (widest, cores.threads())])
    for label, p in ("NTT", GOLDILOCKS), ("BabyBear NTT", BABYBEAR):
        data = _random(p, size)
        run = partial(ntt.forward, data, modulus=p, out=np.zeros_like(data))
        for isa, threads in setups:
            work = f"{label} {_power(size)}, {isa}, {threads} thread{'s' * (threads > 1)}"
            with cores.limits(isa=isa, threads=threads):
                confirm(_is_transform(data, run(), p), work)
                time = seconds(run, samples=15) * 1e3
            if small or p != GOLDILOCKS or threads > 1:
                yield Row(work, "cpu", time, "ms")
            else:
                peer = _WINTERFELL_MILLISECONDS * baseline_scale()
                target = peer / 2 if isa == "avx2" else None
                yield Row(work, "cpu", time, "ms", "Winterfell", peer, quoted=True, target=target)


def _cpu_products(terms: int, small: bool) -> Iterator[Row]:
    from flint import nmod_poly

    cases = [(terms, label) for label in _PRODUCT_MODULI]
    for length, label in [*cases, (1024, "998244353"), (64, "998244353")]:
        modulus = _PRODUCT_MODULI[label]
        f, g = (_random(modulus, length, seed=seed) for seed in range(2))
        by_flint = partial(nmod_poly(f.tolist(), modulus).__mul__, nmod_poly(g.tolist(), modulus))
        run = partial(ntt.multiply, f, g, modulus)
        work = f"multiply {_power(length)} terms mod {label}, 1 thread"
        repeats = {"samples": 3} if length == terms else {"calls": 20}
        with cores.limits(threads=1):
            confirm(nmod_poly(run().tolist(), modulus) == by_flint(), work)
            time, peer = (seconds(side, None, **repeats) * 1e3 for side in (run, by_flint))
        target = None if small else {cases[0]: peer, (64, label): 2 * peer}.get((length, label))
        yield Row(work, "cpu", time, "ms", "python-flint", peer, target=target)
