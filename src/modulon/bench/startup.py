"""What a user waits for besides the arithmetic: imports, help, and a call's own Python."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from unittest import mock

import numpy as np

from modulon import aes, hashes, ntt, rns
from modulon.bench.measure import Row, Settings, best, seconds
from modulon.device import cpu
from modulon.device.arrays import to_device
from modulon.device.base import Device
from modulon.device.gpu import Gpu

_IMPORT = """
import time, numpy
start = time.perf_counter()
import {}
print(time.perf_counter() - start)
"""


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    if isinstance(device, Gpu):
        pair = to_device(np.arange(8, dtype=np.uint64), device)
        time = seconds(lambda: hashes.get("poseidon2").merge(pair), device, samples=99)
        yield Row("merge of one pair, and the wait for it", str(device), time * 1e6, "µs")
        return
    samples = 1 if settings.quick else 7
    for module in ("modulon", "modulon.merkle", "modulon.aes", "modulon.rns", "modulon.cmf"):
        time = best([float(_python("-c", _IMPORT.format(module))) for _ in range(samples)])
        target = 50 if module == "modulon" else None
        yield Row(f"import {module}, after NumPy", str(device), time * 1e3, "ms", target=target)
    time = seconds(lambda: _python("-m", "modulon", "--help"), samples=samples)
    yield Row("modulon --help", str(device), time * 1e3, "ms", target=300)
    for name, call in _small_calls().items():
        time = _overhead(call, 10 * samples)
        yield Row(f"{name}, outside the kernels", str(device), time * 1e6, "µs", target=10)


def _python(*arguments: str) -> str:
    return subprocess.check_output([sys.executable, *arguments], text=True)


def _small_calls() -> dict[str, Callable[[], object]]:
    words, hasher = np.arange(8, dtype=np.uint64), hashes.get("poseidon2")
    block, nonce, ctr, gcm = bytes(16), bytes(12), aes.CTR(bytes(16)), aes.GCM(bytes(16))
    basis = rns.Basis.for_bits(60)
    matrices = basis.encode(np.arange(4).reshape(1, 2, 2))
    return {
        "merge of one pair": lambda: hasher.merge(words),
        "NTT of 8 elements": lambda: ntt.forward(words),
        "CTR of one block": lambda: ctr.encrypt(block, block),
        "GCM of one block": lambda: gcm.encrypt(block, nonce),
        "RNS product of one matrix": lambda: basis.matmul(matrices, matrices),
    }


def _overhead(call: Callable[[], object], samples: int) -> float:
    """Measure the time of a call, less that of the same launches made directly."""
    extension = cpu.native()
    launch = extension.launch
    call()  # tables are built once
    with mock.patch.object(extension, "launch", wraps=launch) as spy:
        call()
    launches = [made.args for made in spy.call_args_list]
    kernels = seconds(lambda: [launch(*given) for given in launches], samples=samples, calls=50)
    return seconds(call, samples=samples, calls=50) - kernels
