"""Running recurrences on the CPU or a GPU: in residues, and in wide floats."""

from typing import Any, NamedTuple

from modulon.bigint.limbs import Limbs
from modulon.device import cpu
from modulon.device.base import Device
from modulon.device.gpu import Gpu
from modulon.rns.backends import gpu_machine
from modulon.rns.moduli import Moduli
from modulon.rns.programs.circuit import Recurrence

MAX_DEPTH = 2**32 - 1
_LINES_PER_GRAIN = 1 << 15
_LANES = 16  # The widest vector of residues.


class Batch(NamedTuple):
    """The inputs of some walks, on the device that will run them."""

    device: Device
    n_walks: int
    own: Limbs
    shared: Limbs

    @property
    def arguments(self) -> tuple[object, ...]:
        own, shared = self.own, self.shared
        return own.words, own.width, int(own.signed), shared.words, shared.width


def _grain(code: Recurrence, depth: int) -> int:
    return max(_LINES_PER_GRAIN // (code.n_slots + depth * len(code.step)), 1)


def walk(
    batch: Batch,
    code: Recurrence,
    moduli: Moduli,
    depth: int,
    snapshots: tuple[int, int],
    residues: Any,
    stride: int,
    obituaries: Any,
) -> None:
    """Write the outputs, as [prime][walk][output], and mark the walks that die in `obituaries`."""
    device, n_walks = batch.device, batch.n_walks
    arguments = n_walks, *batch.arguments, depth, *snapshots, residues, stride, obituaries
    if isinstance(device, Gpu):
        gpu_machine.walk(device, code, moduli, n_walks, depth, arguments)
        return
    lanes, grain = len(moduli) * n_walks, _LANES * _grain(code, depth)
    if cpu.launch(
        "rns_machine.walk", lanes, code.words, moduli.montgomery, *arguments, grain=grain
    ):
        raise MemoryError(f"no memory for a program of {code.n_slots:,} values")


def settle(
    batch: Batch, obituaries: Any, alive: Any, residues: Any, stride: int, shape: tuple[int, int]
) -> None:
    """Fill `alive`, and clear dead walks. `shape` counts the primes and a walk's outputs."""
    arguments = obituaries, alive, residues, stride, *shape
    if isinstance(batch.device, Gpu):
        gpu_machine.settle(batch.device, batch.n_walks, arguments)
    else:
        cpu.launch("rns_machine.settle", batch.n_walks, *arguments, grain=1 << 14, record=False)


def shadow(
    batch: Batch,
    code: Recurrence,
    snapshots: tuple[int, int],
    obituaries: Any,
    log_norms: Any,
    ratios: Any,
    stride: int,
    doubts: Any,
) -> None:
    """Write two rows each of scores, `stride` apart. The code must not be tabulated.

    Bit i of a walk's `doubts` is set if rounding may have spoilt its scores in row i.
    """
    device, n_walks = batch.device, batch.n_walks
    arguments = *batch.arguments, *snapshots, obituaries, log_norms, ratios, stride, doubts
    if isinstance(device, Gpu):
        gpu_machine.shadow(device, code, n_walks, max(snapshots), arguments)
        return
    grain = _grain(code, max(snapshots))
    if cpu.launch("rns_floats.shadow", n_walks, code.words, *arguments, grain=grain, record=False):
        raise MemoryError(f"no memory for a program of {code.n_slots:,} values")
