"""Runs float walks on the reference, one at a time."""

from modulon.cmf.floats import reference
from modulon.cmf.floats.backends.protocol import Batch, Launch, Stepper
from modulon.cmf.tape.tape import WALKING, Tape
from modulon.device.array_types import on_host
from modulon.device.base import Device, record_reference


class PythonBackend:
    def __init__(self, device: Device) -> None:
        self.device = device

    def start(self, tape: Tape, batch: Batch) -> Stepper:
        records = batch.records(tape.layout)

        def advance(launch: Launch) -> None:
            record_reference("cmf.floats.reference")
            statuses, readings = on_host(launch.statuses), on_host(launch.readings)
            for index in on_host(launch.walks):
                if statuses[index] == WALKING:
                    walk = reference.FloatWalk(tape, records[index].tolist(), batch.n_terms)
                    statuses[index] = walk.advance(bool(launch.begins), launch.n_steps)
                    records[index] = walk.record
                    readings[index] = walk.read()

        return Stepper(advance, 1, len(records))
