"""The range check on the CPU."""

from collections.abc import Callable

from modulon.device import cpu
from modulon.device.array_types import Array, on_host
from modulon.field.backends.python import PythonBackend

_GRAIN = 1 << 16
_KERNELS = {4: "range.any_above_u32", 8: "range.any_above_u64"}


class CpuBackend(PythonBackend):
    """The kernel takes contiguous words of 32 or 64 bits, and NumPy takes all other arrays."""

    def check_range(self, array: Array, bound: int) -> Callable[[], bool]:
        flags, kernel = on_host(array).flags, _KERNELS.get(array.dtype.itemsize)
        if not (kernel and flags.c_contiguous and flags.aligned and array.dtype.isnative):
            return super().check_range(array, bound)
        found = cpu.launch(
            kernel, array.size, grain=_GRAIN, record=False, words=array, largest=bound - 1
        )
        return lambda: not found
