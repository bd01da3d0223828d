"""``device="auto"`` for data on the host: whether a GPU repays the copies there and back.

An estimate makes the first choice. Machines differ, so the calls are also timed, and work that is
repeated tries the other device if that may be faster.
"""

import math
from collections.abc import Callable, Hashable
from time import perf_counter
from typing import NamedTuple

from modulon.device import cores, memory, registry
from modulon.device.base import Device

# These were measured on an H200 and its 16 Xeon cores. Starting is importing CuPy, making a
# context and loading kernels that are already compiled.
START_SECONDS = 0.6
_OPERATIONS_PER_SECOND = 2.9e9  # on one thread, as on a Zen 3
_WAKE_SECONDS, _GPU_CALL_SECONDS = 300e-6, 150e-6
_THREADS_LIKE_A_GPU = 500
_COPY_SPEED, _COPY_SPEED_PER_THREAD, _SHORT_COPY_SPEED = 25e9, 4e9, 11e9
_SHORT_COPY_BYTES = 16 << 20
_STREAMING_BYTES = 512 << 20  # on the GPU, for chunks and kernels

# A device's first calls compile and allocate, so its speed is the best of this many.
TRIALS = 3
# A device is tried if its estimate is less than this many times the other's.
_DOUBT = 3


class Work(NamedTuple):
    """The size of a job."""

    name: Hashable
    operations: float
    """About how many products and sums of field elements it takes."""
    n_bytes: int
    """The bytes that would cross to a GPU and back."""
    held_bytes: int = 0
    """What must be in the GPU's memory at once, beside the chunks that stream through it."""
    needs_fp64: bool = False


class _History:
    def __init__(self) -> None:
        self.lost_seconds = 0.0
        """What a GPU would have saved so far, had it been started."""
        self.timings: dict[Hashable, tuple[list[float], list[float]]] = {}
        """The latest seconds per operation on the CPU and the GPU, by kind and size of work."""


history = _History()


def estimates(work: Work) -> tuple[float, float]:
    """Estimate the seconds on the CPU, and on a GPU that has been started."""
    alone, threads = work.operations / _OPERATIONS_PER_SECOND, cores.threads()
    speed = min(_COPY_SPEED, _COPY_SPEED_PER_THREAD * threads)
    copying = work.n_bytes / (_SHORT_COPY_SPEED if work.n_bytes <= _SHORT_COPY_BYTES else speed)
    on_cpu = min(alone, alone / threads + _WAKE_SECONDS)
    return on_cpu, _GPU_CALL_SECONDS + copying + alone / _THREADS_LIKE_A_GPU


def choose(work: Work) -> tuple[Device, Callable[[], None]]:
    """Return the device for some work, and what to call when the work has succeeded."""
    on_cpu, on_gpu = estimates(work)
    if not registry.has_found_a_gpu():
        history.lost_seconds += max(on_cpu - on_gpu, 0)
        if history.lost_seconds <= START_SECONDS:
            return registry.host(), lambda: None
    operations = max(work.operations, 1)
    key = work.name, round(2 * math.log2(operations)), cores.threads()
    timings = history.timings.setdefault(key, ([], []))
    takes_gpu = on_gpu < on_cpu
    if len(timings[takes_gpu]) >= TRIALS and max(on_cpu, on_gpu) < _DOUBT * min(on_cpu, on_gpu):
        if len(timings[not takes_gpu]) < TRIALS:
            takes_gpu = not takes_gpu
        else:
            takes_gpu = min(timings[True]) < min(timings[False])
    device = registry.fastest("auto", worth_a_gpu=takes_gpu, needs_fp64=work.needs_fp64)
    # Asking a driver for its free memory takes longer than a small call.
    asks = takes_gpu and (not timings[True] or work.n_bytes > memory.PIECE_BYTES)
    if asks and not _has_room(device, work):
        return registry.host(), lambda: None
    own, start = timings[takes_gpu], perf_counter()

    def note_time() -> None:
        own.append((perf_counter() - start) / operations)
        del own[: -4 * TRIALS]

    return device, note_time


def _has_room(device: Device, work: Work) -> bool:
    """Whether a GPU can take the work, although other programs may hold it or its memory."""
    try:
        return memory.fits(device, 0, work.held_bytes + _STREAMING_BYTES)
    except (MemoryError, RuntimeError):  # the driver cannot even make a context
        return False
