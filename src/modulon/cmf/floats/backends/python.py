"""Runs float walks on the reference, one at a time."""

from modulon.cmf.floats import reference
from modulon.cmf.floats.backends.protocol import Batch, Stepper
from modulon.cmf.tape.tape import WALKING, Tape
from modulon.device.array_types import Array, on_host
from modulon.device.base import Device, record_reference


class PythonBackend:
    def __init__(self, device: Device) -> None:
        self.device = device

    def start(self, tape: Tape, batch: Batch, statuses: Array, n_terms: int) -> Stepper:
        records, status = batch.records(tape.layout), on_host(statuses)

        def advance(walks: Array, readings: Array, begins: bool, n_steps: int) -> None:
            record_reference("cmf.floats.reference")
            for index in on_host(walks):
                if status[index] == WALKING:
                    walk = reference.FloatWalk(tape, records[index].tolist(), n_terms)
                    status[index] = walk.advance(begins, n_steps)
                    records[index] = walk.record
                    on_host(readings)[index] = walk.read()

        return Stepper(advance, 1, len(records))
