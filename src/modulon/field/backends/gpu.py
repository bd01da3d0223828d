"""The range check on a GPU."""

from collections.abc import Callable
from dataclasses import dataclass

from modulon.device.array_types import Array, on_gpu
from modulon.device.gpu import Gpu, groups_for
from modulon.device.program import Program, Target
from modulon.field.backends.python import PythonBackend

_WORDS_PER_THREAD = 8
_PROGRAMS = {
    size: Program(
        "field/kernels/range.cu",
        {"WORD": f"u{8 * size}", "THREADS": 256, "WORDS_PER_THREAD": _WORDS_PER_THREAD},
    )
    for size in (4, 8)
}


def programs(target: Target) -> list[Program]:
    return list(_PROGRAMS.values())


@dataclass
class GpuBackend:
    """The kernel takes words of 32 or 64 bits. Narrower integers are checked on the host."""

    device: Gpu

    def check_range(self, array: Array, bound: int) -> Callable[[], bool]:
        gpu, program = self.device, _PROGRAMS.get(array.dtype.itemsize)
        if program is None:
            return PythonBackend(gpu).check_range(gpu.download(on_gpu(array)), bound)
        found = gpu.flag()
        gpu.launch_each(
            program,
            "any_above",
            groups_for(array.size, _WORDS_PER_THREAD),
            record=False,
            words=array,
            count=array.size,
            largest=bound - 1,
            found=found,
        )
        found.mark()
        return lambda: not found.is_raised()
