"""Searches: many walks at once, ranked by delta. A sweep is one run of a search.

plan.py checks a search's keys, with inputs/. run.py shares its batches among devices, and outputs/
writes the rows. A strategy (strategies/) takes each batch through the filter (filters.py) and the
exact pass (exact_pass.py). discovery.py has the keys that keep only hits, and classes.py groups
those. For `select`, kernels/members.cu makes a family's terms on a GPU.

cmf/classifier gives a field's walks their statuses, and field_walks.py hands them to it.

A GPU can also give 2 x 2 walks their statuses by itself. The reference for that is
cmf/walks/status.py, which the CPU runs on FLINT's integers. The GPU's kernels are kernels/bounds.cu
and kernels/status.cu, and backends/gpu_classifier.py launches them.
"""
