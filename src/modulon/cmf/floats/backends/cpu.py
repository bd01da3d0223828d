"""Launches the float walk's CPU kernel, which interprets the tape."""

from modulon.cmf.floats.backends.protocol import Batch, Launch, Stepper
from modulon.cmf.tape.tape import Tape
from modulon.device import cores, cpu, headers
from modulon.device.base import Device

_LANES = headers.constants("cmf/floats/kernels/walk.cpp")["LANES"]
_OPERATIONS_PER_GRAIN = 1 << 16


class CpuBackend:
    def __init__(self, device: Device) -> None:
        self.device = device

    def start(self, tape: Tape, batch: Batch) -> Stepper:
        records = batch.records(tape.layout)

        def advance(launch: Launch) -> None:
            walks, begins, n_steps, statuses, readings = launch  # `_asdict` would slow short walks
            if cpu.launch(
                "cmf_floats.advance",
                len(walks),
                grain=_LANES * (1 + _OPERATIONS_PER_GRAIN // (tape.n_operations * (n_steps + 1))),
                walks=walks,
                begins=begins,
                n_steps=n_steps,
                statuses=statuses,
                readings=readings,
                records=records,
                code=tape.code,
                constants=tape.constant_words,
                n_terms=batch.n_terms,
            ):
                raise MemoryError("there is no memory left for the float pass")

        return Stepper(advance, 4 * _LANES * cores.threads(), len(records))
