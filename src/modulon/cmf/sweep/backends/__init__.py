"""Statuses and deltas of many walks on a GPU, with no work on the host for each walk."""
