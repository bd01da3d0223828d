"""Launches the kernels of `kernels/steps.cpp`, which compare and copy the steps of a batch."""

from collections.abc import Sequence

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


def copy_steps(
    jobs: Jobs, order: Sequence[int], n_terms: int, n_words: int, target: NDArray[np.uint32]
) -> None:
    """Write the steps to [walk][word] of zeros, which may be a transposed view, for a GPU.

    A step is [row][column][power][word], with its rows and its columns in this `order`.
    """
    walk_stride, word_stride = (stride // 4 for stride in target.strides)
    _launch(
        "copy_steps",
        jobs,
        chosen=np.ascontiguousarray(jobs.numbers[:, 0]),
        order=np.array(order, np.int64),
        n_terms=n_terms,
        n_words=n_words,
        walk_stride=walk_stride,
        word_stride=word_stride,
        target=target if target.flags.c_contiguous else target.T,
    )


def _launch(kernel: str, jobs: Jobs, **arguments: object) -> None:
    steps, name = jobs.steps, f"cmf_classifier_steps.{kernel}"
    arguments.update(table=steps.table, words=steps.words, size=steps.rule.size)
    cpu.launch(name, len(jobs), grain=_GRAIN, record=False, **arguments)
