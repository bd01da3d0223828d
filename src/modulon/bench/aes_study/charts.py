"""The study's charts, drawn from its raw records."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from modulon.bench.aes import size_name
from modulon.bench.aes_study import designs
from modulon.bench.aes_study.designs import Record, best_speed, number, where
from modulon.bench.charts import PLAIN_NUMBERS, save

Records = Sequence[Record]
_COLOURS = {
    "thread per byte": "#d55e00",
    "thread per block": "#e69f00",
    designs.TABLES: "#0072b2",
    designs.BITSLICED: "#56b4e9",
    designs.CPU_ONE: "#999999",
    designs.CPU_ALL: "#000000",
}


def _save(figure: Figure, title: str, path: Path) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    figure.suptitle(title)
    save(figure, path, dpi=80)


def by_size(records: Records, hardware: str, path: Path) -> None:
    figure = Figure((13, 8.5), layout="constrained")
    grid = figure.subplots(len(designs.KEY_BITS), len(designs.OPERATIONS), sharex=True, sharey=True)
    sizes = sorted({int(number(record, "bytes")) for record in records})
    for row, bits in zip(grid, designs.KEY_BITS, strict=True):
        for axes, (mode, direction) in zip(row, designs.OPERATIONS, strict=True):
            for design, colour in _COLOURS.items():
                own = where(records, design=design, bits=bits, mode=mode, direction=direction)
                if own:
                    speeds = [best_speed(where(own, bytes=size)) for size in sizes]
                    axes.loglog(sizes, speeds, ".-", color=colour, label=design)
            axes.set_title(f"AES-{bits} {mode} {direction}", fontsize=11)
            axes.set_xticks(sizes[::3], map(size_name, sizes[::3]))
            axes.yaxis.set_major_formatter(PLAIN_NUMBERS)
            axes.minorticks_off()
        row[0].set_ylabel("GB/s")
    _save(figure, f"Speed by message size, at each design's best group size: {hardware}", path)


def by_threads(records: Records, hardware: str, path: Path) -> None:
    figure = Figure((13, 4), layout="constrained")
    size = max(int(number(record, "bytes")) for record in records)
    panels = figure.subplots(1, len(designs.OPERATIONS), sharey=True)
    labels = [str(threads) for threads in designs.GROUP_THREADS]
    for axes, (mode, direction) in zip(panels, designs.OPERATIONS, strict=True):
        for design in designs.TEXTBOOK:
            for bits, line in zip(designs.KEY_BITS, ("-", "--", ":"), strict=False):
                own = where(records, design=design, bits=bits, mode=mode, direction=direction)
                speeds = [
                    best_speed(where(own, bytes=size, threads=t)) for t in designs.GROUP_THREADS
                ]
                style = {"color": _COLOURS[design], "label": f"{design}, {bits}"}
                axes.plot(labels, speeds, f".{line}", **style)
        axes.set(title=f"{mode} {direction}", xlabel="threads in a group")
    panels[0].set_ylabel("GB/s")
    panels[0].set_ylim(bottom=0)
    _save(figure, f"The textbook kernels on {size_name(size)}: {hardware}", path)


def traffic(records: Records, hardware: str, path: Path) -> None:
    """Draw the work for each AES block. A count for a warp stands for 32 threads."""
    measures = {
        "instructions": (32, ["instructions"]),
        "shared memory slots (32 a wavefront)": (32, ["shared_wavefronts"]),
        "of which lost to bank conflicts": (32, ["shared_load_conflicts"]),
        "DRAM bytes": (1, ["dram_read_bytes", "dram_write_bytes"]),
    }
    figure = Figure((13, 4), layout="constrained")
    shown = [record for record in records if record["threads"] in (None, 256)]
    operations = list(dict.fromkeys(f"{record['mode']}\n{record['direction']}" for record in shown))
    for axes, (title, (factor, names)) in zip(figure.subplots(1, 4), measures.items(), strict=True):
        for index, design in enumerate(dict.fromkeys(str(record["design"]) for record in shown)):
            values = [
                factor * sum(number(r, name) for name in names) / (number(r, "bytes") / 16)
                for r in where(shown, design=design)
            ]
            places = [place + 0.22 * (index - 1.5) for place in range(len(values))]
            bars = axes.bar(places, values, 0.22, color=_COLOURS[design], label=design)
            axes.bar_label(bars, fmt="%.0f", fontsize=7)
        axes.set_xticks(range(len(operations)), operations)
        axes.set_title(title, fontsize=11)
    _save(figure, f"Profiled work for each 16-byte block of AES-128: {hardware}", path)
