"""Whether a walk converges, and bounds on its limit.

`convergence.py` is the way in. For a 2 x 2 walk that reads one column it uses `recurrence.py` and
`tail_series.py`; for any other, `spectrum.py` and `trial_walk.py`.

An enclosure is a ball that holds the limit. A walk turns when it rests near one value and then
leaves for another, as it may near a turning point of its recurrence. It is steady once it can turn
no more.
"""
