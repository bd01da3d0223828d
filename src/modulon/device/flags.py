"""Flags by which a kernel tells the host, and the kernels after it, that its input is bad."""

from collections.abc import Callable

from modulon.device.array_types import DeviceArray, HostArray

FLAG_WORDS = 2
"""A flag is two words of 64 bits: its state, and under CUDA the address of the host's copy."""


class Flag(DeviceArray):
    """An array that a kernel raises with `raise_flag`, and whose first word later kernels may read.

    Take one from `Gpu.flag`, launch the kernel that may raise it, and call `mark`. Then launch any
    kernels that read it, and call `is_raised`, after which the flag serves a later call.
    """

    __slots__ = ("_fetch", "spares")
    _fetch: Callable[[], HostArray]
    spares: list["Flag"]
    """The unused flags of its queue. Another queue could raise it while kernels still read it."""

    def mark(self) -> None:
        """Note that the kernels queued so far are all those that may raise the flag."""
        thread = self.device.thread
        recording, thread.recording = thread.recording, None
        self._mark()
        if recording:
            thread.recording = recording
            recording.add(Flag.mark, self)

    def is_raised(self) -> bool:
        """Wait for the kernels before the mark, but not for later ones, and give up the flag."""
        if recording := self.device.thread.recording:
            recording.add(Flag.is_raised, self)
        if raised := self._read():
            self.device.thread.recording = None
            self._lower()
        self.spares.append(self)
        return raised

    def _mark(self) -> None:
        self._fetch = self.device.download_later(self)

    def _read(self) -> bool:
        return bool(self._fetch()[0])

    def _lower(self) -> None:
        self.device.clear(self[:1])
