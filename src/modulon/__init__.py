"""Exact arithmetic at hardware speed: the same bits on SIMD units, a GPU or a cluster."""

from importlib import import_module
from typing import TYPE_CHECKING

from modulon.errors import DeviceError, VerificationError

if TYPE_CHECKING:
    from modulon.device.arrays import to_device, to_host
    from modulon.device.base import last_kernel
    from modulon.device.registry import devices

__all__ = ["DeviceError", "VerificationError", "devices", "last_kernel", "to_device", "to_host"]

# Names are imported on first use, so that the command line answers --help without NumPy.
_MODULES = {
    "devices": "modulon.device.registry",
    "last_kernel": "modulon.device.base",
    "to_device": "modulon.device.arrays",
    "to_host": "modulon.device.arrays",
}
_SUBPACKAGES = ("aes", "checkpoints", "cmf", "hashes", "merkle", "ntt", "rns")

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _MODULES:
            return getattr(import_module(_MODULES[name]), name)
        if name in _SUBPACKAGES:
            return import_module(f"modulon.{name}")
        if name == "__version__":
            return import_module("importlib.metadata").version("modulon")
        raise AttributeError(f"module 'modulon' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, *_SUBPACKAGES]
