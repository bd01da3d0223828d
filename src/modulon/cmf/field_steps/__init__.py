"""Builds the steps T(n) of many walks through a field, natively and in exact integers.

`step_along` in fields/trajectory.py is the reference. unit_steps.py factors a field's unit steps,
circuit.py and recording.py write their code, and batch.py runs it and reads the table of
kernels/table.h. docs/developers/field-steps.md explains the method.
"""

from modulon.cmf.field_steps.batch import Steps, build, one_matrix, one_step

__all__ = ["Steps", "build", "one_matrix", "one_step"]
