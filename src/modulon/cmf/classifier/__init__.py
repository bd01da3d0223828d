"""Gives the walks of a field their statuses, and bounds their deltas, without exact p and q.

It lets a search with `top` measure only the walks that may be ranked. The reference is
`cmf/walks/measure.py`, and docs/developers/direction-search.md explains the method.

`batch.py` is the way in, and `targets.py` finds the readings that lead to a target. Both hand
`jobs.py`'s records to `backends/`. The kernels run on the cores, and a GPU relieves them of the
products to the depth.
"""
