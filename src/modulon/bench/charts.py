"""Draws charts of a benchmark's rows, as ``bench.json`` holds them."""

import re
from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from modulon.bench.records import RowRecord
from modulon.io import files

_AHEAD, _BEHIND = "#0072b2", "#d55e00"
_SIZED = re.compile(r"(.*), (?:grid (\d+)\^2|2\^(\d+) leaves)")
PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:g}")


def save(figure: Figure, path: Path, dpi: int = 90) -> None:
    """Add grid lines to a figure, and write it as a PNG file."""
    for axes in figure.axes:
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
    with files.writing(path) as file:
        figure.savefig(file, format="png", dpi=dpi)


def ratios(rows: Sequence[RowRecord], title: str, path: Path) -> None:
    """Draw a bar for each row's ratio to its peer. The bars of quoted peers are hatched."""
    rows = [row for row in rows if row["ratio"] is not None]
    if not rows:
        return
    figure = Figure((11, 1.3 + 0.3 * len(rows)), layout="constrained")
    axes, values = figure.subplots(), [row["ratio"] for row in rows if row["ratio"] is not None]
    bars = axes.barh(
        range(len(rows)),
        [value - 1 for value in values],
        left=1,
        color=[_AHEAD if value >= 1 else _BEHIND for value in values],
        hatch=["///" if row["quoted"] else "" for row in rows],
        edgecolor="white",
    )
    axes.bar_label(bars, [f"{value:,.{0 if value >= 10 else 2}f}" for value in values], padding=3)
    labels = [f"{row['work']} ({row['device']}) / {row['peer']}" for row in rows]
    axes.set_yticks(range(len(rows)), labels, fontsize=9)
    axes.set(xscale="log", xlabel="times as fast as the peer (hatched: a quoted figure)")
    axes.set(xlim=(min(1, *values) / 2, max(1, *values) * 2), ylim=(len(rows) - 0.4, -0.6))
    axes.xaxis.set_major_formatter(PLAIN_NUMBERS)
    axes.axvline(1, color="black", linewidth=0.8)
    figure.suptitle(title, fontsize=10)
    save(figure, path)


def sizes(rows: Sequence[RowRecord], title: str, path: Path) -> None:
    """Plot the rate of hashing against the batch's size, and a tree's time against its leaves."""
    lines: dict[tuple[bool, str], list[tuple[int, float]]] = {}
    for row in rows:
        if found := _SIZED.fullmatch(row["work"]):
            line = lines.setdefault((found[2] is None, f"{found[1]} ({row['device']})"), [])
            line.append((int(found[2] or found[3]), row["value"]))
    if not lines:
        return
    figure = Figure((12, 5), layout="constrained")
    grids, trees = figure.subplots(1, 2)
    grids.set(xlabel="side of the grid", ylabel="millions a second", yscale="log")
    grids.set_xscale("log", base=2)
    trees.set(xlabel="log2 of the leaves", ylabel="milliseconds", yscale="log")
    for (is_tree, label), points in lines.items():
        axes = trees if is_tree else grids
        axes.plot(*zip(*points, strict=True), marker="o", label=label)
        axes.set_xticks([size for size, _ in points], [str(size) for size, _ in points])
        axes.legend(fontsize=7)
    figure.suptitle(title, fontsize=10)
    save(figure, path)
