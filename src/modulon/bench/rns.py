"""Residue arithmetic beside RNS-ROCm."""

from collections.abc import Iterator
from typing import Any

from modulon.bench.measure import Row, Settings, confirm, seconds
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.rns import crt, moduli, pieces, polywalk

_APERY = [[[0], [0, 0, 0, 0, 0, 0, -1]], [[1], [5, 27, 51, 34]]]
_ROCM_WALK = 9.7  # G lane-steps/s, with its kernel built as CUDA, on an H200.


def rows(device: Device, settings: Settings) -> Iterator[Row]:
    if isinstance(device, Gpu):
        yield _last_column(device, settings.small(device))


def _apery_column(start: int, depth: int) -> list[int]:
    top, bottom = 0, 1
    for n in reversed(range(start, start + depth)):
        top, bottom = -(n**6) * bottom, top + (34 * n**3 + 51 * n**2 + 27 * n + 5) * bottom
    return [top, bottom]


def _last_column(gpu: Gpu, small: bool) -> Row:
    count, depth = (16, 100) if small else (4096, 1000)
    ((family, _),) = polywalk.families([_APERY] * count, range(1, count + 1), [[0, 1]] * count)
    basis = moduli.standard(moduli.roomy_count(max(polywalk.bound_bits(gpu, family, depth))))
    batch = family.on(gpu, depth)

    def walk() -> Any:
        return polywalk.walk_residues(batch, family.shape, basis, depth)

    work = f"RNS walk of {count:,} W{depth}, last column"
    found = crt.decode(gpu, basis, walk(), True, pieces.zeros(gpu, 1)).reshape(count, 2)
    confirm(all(found[b].tolist() == _apery_column(1 + b, depth) for b in (0, 7, count - 1)), work)
    rate = count * len(basis) * depth / seconds(walk, gpu) / 1e9
    target = None if small else 600
    return Row(work, str(gpu), rate, "G lane-steps/s", "RNS-ROCm", _ROCM_WALK, True, target)
