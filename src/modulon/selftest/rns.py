"""Known answers of the residue kernels."""

from modulon.device.base import Device
from modulon.rns.polywalk import walk_columns
from modulon.selftest import expect


def _polynomial_walk(device: Device) -> None:
    if device.kind == "python":
        return
    apery = [[[0], [0, 0, 0, 0, 0, 0, -1]], [[1], [5, 27, 51, 34]]]
    expect("Apery's column", walk_columns([apery], [1], 2, [[0, 1]], device), [[-535, 62531]])


CHECKS = {"polynomial walk": _polynomial_walk}
