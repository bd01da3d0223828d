"""Compiles GPU programs, in the background for a caller whose work the cores can do meanwhile.

CuPy and pyopencl release the GIL while they compile, and store the result on disk. A process that
is forked meanwhile has no use of the GPU, so it takes none of the compiler's locks.
"""

import atexit
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Generic, TypeVar

from modulon.errors import InputError

Value = TypeVar("Value")

_GRACE_SECONDS = 0.25  # enough to load a program from the cache on disk
_HOST_SECONDS = 0.25  # the cores take about this much work before the GPU is considered again

_must_wait = ContextVar("must_wait", default=True)
_insisting: list[None] = []  # an item for each `always_waiting` block that a thread is in
_under_way: dict[threading.Event, float] = {}  # the end of each compilation, and when it began
os.register_at_fork(after_in_child=_under_way.clear)


class StillCompiling(Exception):
    """A launch inside `without_waiting` needs a program that is not ready."""

    def __init__(self, ended: threading.Event) -> None:
        super().__init__("a GPU program is still being compiled")
        self._ended = ended

    def is_under_way(self) -> bool:
        """Whether the same launch would still fail."""
        return not self._ended.is_set()


class Compilation(Generic[Value]):
    """One run of a compiler, which every thread that needs the program shares."""

    def __init__(self, build: Callable[[], Value]) -> None:
        self._build = build
        self._claim, self._ended = threading.Lock(), threading.Event()
        self._deadline = math.inf
        self._value: Value
        self.error: BaseException | None = None

    def start_ahead(self) -> None:
        """Begin in the background, if this thread is inside `without_waiting`."""
        if not _must_wait.get():
            self._start()

    def _start(self) -> None:
        """Begin, unless another thread has. Outside `without_waiting`, this thread compiles."""
        if not self._claim.acquire(blocking=False):
            return
        _under_way[self._ended] = time.monotonic()
        self._deadline = time.monotonic() + _GRACE_SECONDS
        if _must_wait.get():
            self._run()
            return
        # Registered last, it runs before the handlers of CuPy and pyopencl.
        atexit.unregister(_finish_at_exit)
        atexit.register(_finish_at_exit)
        try:
            threading.Thread(target=self._run, name="modulon compiler", daemon=True).start()
        except RuntimeError:  # the process may have no more threads
            self._run()

    def result(self) -> Value:
        """Return the program, or raise the compiler's error or `StillCompiling`."""
        self._start()
        grace = min(self._deadline - time.monotonic(), _GRACE_SECONDS)
        if not self._ended.wait(None if _must_wait.get() else max(0, grace)):
            raise StillCompiling(self._ended)
        if self.error:
            raise self.error
        return self._value

    def _run(self) -> None:
        try:
            self._value = self._build()
        except BaseException as error:
            self.error = error
        finally:
            del _under_way[self._ended]
            self._ended.set()


@contextmanager
def without_waiting() -> Iterator[None]:
    """Make this thread's launches raise `StillCompiling` rather than wait for the compiler.

    They wait all the same inside `always_waiting`, or if MODULON_COMPILE is ``wait``.
    """
    mode = os.environ.get("MODULON_COMPILE") or "background"
    if mode not in ("background", "wait"):
        raise InputError(f"MODULON_COMPILE must be background or wait, not {mode!r}")
    token = _must_wait.set(mode == "wait" or bool(_insisting))
    try:
        yield
    finally:
        _must_wait.reset(token)


@contextmanager
def always_waiting() -> Iterator[None]:
    """Make every thread wait for the compiler, so that a check or a timing is the GPU's own."""
    _insisting.append(None)
    try:
        yield
    finally:
        _insisting.pop()


def is_compiling() -> bool:
    """Whether any thread has been compiling for longer than a load from the cache would take."""
    return time.monotonic() - min(_under_way.copy().values(), default=math.inf) > _GRACE_SECONDS


def on_gpu_when_ready(
    count: int, on_gpu: Callable[[slice], Value], on_host: Callable[[slice], Value], least: int = 1
) -> list[Value]:
    """Return the results of runs that cover `count` items in order.

    The GPU is given all that are left. For as long as it lacks a program, the host takes runs of a
    fraction of a second, and of at least `least` items.
    """
    results: list[Value] = []
    first, size = 0, least
    while first < count:
        try:
            with without_waiting():
                return [*results, on_gpu(slice(first, count))]
        except StillCompiling as refusal:
            lacking = refusal.with_traceback(None)  # whose frames hold arrays on the GPU
        while first < count and lacking.is_under_way():
            started, end = time.monotonic(), min(first + size, count)
            results.append(on_host(slice(first, end)))
            is_quick = time.monotonic() - started < _HOST_SECONDS
            first, size = end, 2 * size if is_quick else max(least, size // 2)
    return results


def _finish_at_exit() -> None:
    """Let the compilations end, so that they reach the cache and are not torn down as they run."""
    if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt) and not hasattr(sys, "ps1"):
        return  # Python ends by the signal itself, which tears nothing down
    try:
        with suppress(OSError, ValueError):
            sys.stdout.flush()
            if not all(ended.wait(_GRACE_SECONDS) for ended in _under_way.copy()):
                message = "modulon: compiling GPU kernels for the next run; Ctrl-C skips this"
                print(message, file=sys.stderr, flush=True)
        for ended in _under_way.copy():
            ended.wait()
    except KeyboardInterrupt:
        os._exit(130)
