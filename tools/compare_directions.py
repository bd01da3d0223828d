"""Compare ranked searches of many fields with the exact pass on the reference's symbolic steps.

Each search is drawn from a seed: its starts, trajectories, depth and reading, and perhaps a limit
or a target. The classifier's status for each walk, its bound on each delta, the counts and the
ranked rows must all agree. This prints how many walks were compared, and fails on any difference.
"""

import argparse
import math
import multiprocessing
import random
import sys
from collections import Counter
from contextlib import closing
from dataclasses import replace
from itertools import chain

import numpy as np

from modulon import cmf
from modulon.cmf.classifier.backends.cpu import Kernels
from modulon.cmf.classifier.batch import Batch
from modulon.cmf.classifier.jobs import State
from modulon.cmf.sweep.exact_pass import measure_walks
from modulon.cmf.sweep.plan import Plan
from modulon.cmf.sweep.run import Sweep
from modulon.cmf.sweep.strategies import directions, ranking
from modulon.device import registry
from modulon.io.text import Json
from modulon.parallel.executor import Executor
from modulon.parallel.lazy_pool import LazyPool

TOP = 10
# Each field has a constant to which some of its walks lead, or None.
FIELDS: dict[str | tuple[int, int, str], str | None] = {
    "zeta3": "zeta(3)", "e": "E", "pi": "pi", "symmetric_pi": "pi", "var_root_cmf": None,
    "cmf1": None, "cmf2": None, "cmf3_1": None, "cmf3_2": None, "cmf3_3": None,
    "hypergeometric_derived_2F1": None, "hypergeometric_derived_3F2": None,
    (2, 1, "-1"): "log(2)", (2, 1, "1/2"): "log(2)", (2, 1, "1001/1000"): None, (1, 1, "1"): "E",
    (0, 1, "1/4"): None, (2, 0, "-1"): None, (3, 2, "1"): "pi^2", (3, 2, "-1"): "pi^2",
    (2, 2, "1"): None, (4, 3, "1"): "zeta(3)", (4, 3, "-1"): None, (5, 4, "1"): None,
}  # fmt: skip
STARTS = [
    range(1, 4),
    range(-3, 6),
    range(1, 40),
    {"from": -2, "to": 3, "step": "1/2"},
    ["1/2", "1/3", 1, 2, "7/4"],
    [1, 2, 300, -500],
]


def search_keys(name: str | tuple[int, int, str], seed: int) -> dict[str, Json]:
    draw = random.Random(f"{name} {seed}")
    field = cmf.known(name) if isinstance(name, str) else cmf.pfq(*name)
    field = field.subs(**{x: draw.choice([2, -1, 3, "1/2"]) for x in field.parameters})
    size, reach = field.size, draw.choice([1, 2, 3, 5] if len(field.axes) < 5 else [1, 2])
    keys: dict[str, Json] = {
        "field": field,
        "depth": draw.choice([3, 16, 40, 100, 200, 300] if size == 2 else [20, 64, 130, 200]),
        "start": {"each": draw.choice(STARTS)},
        "trajectory": {"each": range(draw.choice([0, 1, -reach]), reach + 1)},
        "inverse_transpose": draw.random() < 0.3,
        "sample": 120 if size == 2 else 36,
        "seed": seed,
    }
    if not isinstance(name, str) and draw.random() < 0.4:  # a shard, where every walk is endless
        keys["start"] = {x: [1, 2] if x[0] == "x" else [3, 4, 9] for x in field.axes}
        keys["trajectory"] = {x: range(1, 3) if x[0] == "x" else range(2, 6) for x in field.axes}
    projection = [[draw.randint(-3, 3)] * 2 for _ in range(size)]
    keys |= draw.choice([{}, {}, {"column": draw.randrange(size)}, {"projection": projection}])
    kind = draw.random()
    if FIELDS[name] and kind < 0.5:
        keys["target"] = FIELDS[name]
    elif kind > 0.85:
        values = [0, 1, -1, 2, 7, 10**30]
        keys["initial_values"] = [[draw.choice(values) for _ in range(size)] for _ in range(2)]
    elif kind > 0.7:
        rows = cmf.search(**keys | {"sample": 12})
        keys["limit"] = next((x["identified"] or x["value"] for x in rows if x["value"]), "pi")
    return keys


def compare(case: tuple[str | tuple[int, int, str], int]) -> Counter[str]:
    plan, host = Plan.of(search_keys(*case) | {"top": TOP}), registry.host()
    count, symbolic = plan.space.count, replace(plan, source=replace(plan.source, is_native=False))
    measured = measure_walks(symbolic, [*range(count)], host)
    expected = ranking.joined(
        [ranking.ranked(TOP, -math.inf, symbolic, host, measured)], 0, TOP, -math.inf
    )

    found = Batch(
        Kernels(plan.depth, plan.target or plan.source.limit), host, count, TOP, -math.inf
    )
    with closing(LazyPool(plan)) as pool:
        directions.classify(pool, found, np.arange(count))
    tally = Counter(walks=count)
    for walk, state, bound, _ in zip(measured, *found.verdicts, strict=True):
        row, status = walk.row, State(state).name.lower()
        tally[status] += 1
        if state and (status != row["status"] or (status == "ok" and row["delta"] > bound)):
            tally["differences"] += 1
            print(case, f"has {status} and the bound {bound}, unlike {row}")

    sweep = Sweep(plan, Executor(), "cpu")
    rows = [*chain.from_iterable(sweep.batches())]
    best = sorted(expected.best, key=lambda row: row["kind"] == "rational")[:TOP]
    if rows != best or sweep.totals.statuses != +expected.statuses:
        tally["differences"] += 1
        print(case, "has other rows or counts")
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=12, help="searches of each field")
    cases = [(name, seed) for seed in range(parser.parse_args().seeds) for name in FIELDS]
    with multiprocessing.get_context("fork").Pool() as pool:
        tally = sum(pool.imap_unordered(compare, cases), Counter())
    print(f"{len(FIELDS)} fields:", ", ".join(f"{n:,} {what}" for what, n in tally.most_common()))
    sys.exit(tally["differences"] > 0)


if __name__ == "__main__":
    main()
