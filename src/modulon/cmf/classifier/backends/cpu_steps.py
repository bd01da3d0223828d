"""Launches the kernels of `kernels/steps.cpp`, which compare and copy the steps of a batch."""

import numpy as np
from numpy.typing import NDArray

from modulon.cmf.classifier.jobs import Indices, Jobs
from modulon.device import cpu

_GRAIN = 64


def first_twins(jobs: Jobs) -> Indices:
    """Give for each job the place of one that is the same, up to its step's sign, or else its own.

    A field's symmetries make many trajectories share a step: those of pFq may permute its axes.
    """
    chosen, hashes = np.ascontiguousarray(jobs.numbers[:, 0]), np.empty(len(jobs), np.uint64)
    _launch("hash_steps", jobs, chosen=chosen, hashes=hashes)
    hashes += (jobs.numbers[:, 1] << 32 ^ jobs.numbers[:, 2]).view(np.uint64)
    _, firsts, places = np.unique(hashes, return_index=True, return_inverse=True)
    twins = firsts[places]
    later = np.flatnonzero(twins != np.arange(len(jobs)))
    pairs, are_alike = chosen[np.stack([later, twins[later]], 1)], np.empty(len(later), bool)
    _launch("compare_steps", jobs[later], pairs=pairs, are_alike=are_alike)
    are_alike &= (jobs.numbers[later, 1:] == jobs.numbers[twins[later], 1:]).all(axis=1)
    twins[later[~are_alike]] = later[~are_alike]
    return twins


def padded(jobs: Jobs) -> NDArray[np.uint32]:
    """Copy the steps to one array [walk][row][column][power][word], for a GPU."""
    size, chosen = jobs.steps.rule.size, np.ascontiguousarray(jobs.numbers[:, 0])
    n_terms, n_words = int(jobs.field("N_TERMS").max()), 2 * int(jobs.field("N_LIMBS").max())
    target = np.zeros((len(jobs), size, size, n_terms, n_words), np.uint32)
    _launch("copy_steps", jobs, chosen=chosen, n_terms=n_terms, n_words=n_words, target=target)
    return target


def _launch(kernel: str, jobs: Jobs, **arguments: object) -> None:
    steps, name = jobs.steps, f"cmf_classifier_steps.{kernel}"
    arguments.update(table=steps.table, words=steps.words, size=steps.rule.size)
    cpu.launch(name, len(jobs), grain=_GRAIN, record=False, **arguments)
