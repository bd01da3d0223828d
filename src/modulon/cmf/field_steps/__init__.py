"""Builds the steps T(n) of many walks through a field, natively and in exact integers.

`step_along` in fields/trajectory.py is the reference. unit_steps.py factors a field's unit steps,
recording.py writes their code, and batch.py runs it and reads the table of kernels/table.h.
"""

from modulon.cmf.field_steps.batch import Steps, build, one_step

__all__ = ["Steps", "build", "one_step"]
