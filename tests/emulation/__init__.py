"""A stand-in for the extension that sends each launch to runner.cpp under an emulator."""

import operator
import os
import shlex
import struct
import subprocess
import threading
from pathlib import Path

import numpy as np

from modulon.device import cpu


class RemoteKernels:
    def __init__(self, command):
        self._command = shlex.split(command)
        self._folder = Path.cwd()  # a test may leave it before a fork connects again
        self._connect()

    def _connect(self):
        self._owner = os.getpid()
        self._process = subprocess.Popen(
            self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=self._folder
        )
        self._lock = threading.Lock()
        self._isas = self._line()
        self._kernels = list(iter(self._line, []))

    def _line(self):
        return self._process.stdout.readline().decode().split()

    def supported_isas(self):
        return self._isas

    def environment(self, name):
        return os.environ.get(name, "")

    def kernels(self):
        return [(*kernel[:3], " ".join(kernel[4:])) for kernel in self._kernels]

    def launch(self, index, count, grain, threads, parameters, arguments):
        assert {*parameters} == {*arguments}
        pairs = list(zip(self._kernels[index][3], map(arguments.get, parameters), strict=True))
        buffers = {
            position: np.frombuffer(value, np.uint8)
            for position, (letter, value) in enumerate(pairs)
            if letter in "rw" and value is not None
        }
        offsets, size = _lay_out(buffers)
        memory = np.zeros(size, np.uint8)
        words = [index, count, grain, size]
        for position, (letter, value) in enumerate(pairs):
            if position in buffers:
                words.append(offsets[position])
                memory[offsets[position] :][: buffers[position].size] = buffers[position]
            elif letter == "f":
                words.append(int(np.float64(value).view(np.uint64)))
            else:
                words.append(0 if value is None else operator.index(value) % 2**64)
        if os.getpid() != self._owner:  # forks that shared a runner would mix their replies
            self._connect()
        with self._lock:
            self._process.stdin.write(struct.pack(f"<{len(words)}Q", *words) + memory.tobytes())
            self._process.stdin.flush()
            reply = np.frombuffer(self._process.stdout.read(size + 1), np.uint8)
        assert reply.size == size + 1, "the runner stopped"
        for position, buffer in buffers.items():
            if pairs[position][0] == "w":
                buffer[:] = reply[offsets[position] :][: buffer.size]
        return bool(reply[-1])

    start = launch

    def finish(self, faulted, stop):
        return faulted


def _lay_out(buffers):
    """Offsets, never 0, in one block that keep the buffers' overlaps and their alignment."""
    offsets, shift, reach = {}, 0, 0
    for position, buffer in sorted(buffers.items(), key=lambda item: item[1].ctypes.data):
        address = buffer.ctypes.data
        if address >= reach:
            shift = (reach + shift) // 64 * 64 + 64 + address % 64 - address
        offsets[position] = address + shift
        reach = max(reach, address + buffer.size)
    return offsets, reach + shift


def emulate(command):
    remote = RemoteKernels(command)
    cpu.native = lambda: remote
