"""The study's charts, drawn from its raw records."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from modulon.bench.aes import size_name
from modulon.bench.aes_study import designs_gpu as designs
from modulon.bench.charts import PLAIN_NUMBERS, save

Records = Sequence[dict[str, Any]]
_COLTABLES = {
    "thread per byte": "#d55e00",
    "thread per block": "#e69f00",
    designs.TABLES: "#0072b2",
    designs.BITSLICED: "#56b4e9",
    designs.CPU_ONE: "#999999",
    designs.CPU_ALL: "#000000",
}


def _where(records: Records, **wanted: object) -> Records:
    return [r for r in records if all(r[name] == value for name, value in wanted.items())]


def _best(records: Records) -> float:
    return float(max(record["gb_per_s"] for record in records))


def _save(figure: Figure, title: str, path: Path) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    figure.suptitle(title)
    save(figure, path, dpi=80)


def by_size(records: Records, hardware: str, path: Path) -> None:
    figure = Figure((13, 8.5), layout="constrained")
    grid = figure.subplots(len(designs.KEY_BITS), len(designs.OPERATIONS), sharex=True, sharey=True)
    sizes = sorted({record["bytes"] for record in records})
    for row, bits in zip(grid, designs.KEY_BITS, strict=True):
        for axes, (mode, direction) in zip(row, designs.OPERATIONS, strict=True):
            for design, colour in _COLTABLES.items():
                own = _where(records, design=design, bits=bits, mode=mode, direction=direction)
                if own:
                    speeds = [_best(_where(own, bytes=size)) for size in sizes]
                    axes.loglog(sizes, speeds, ".-", color=colour, label=design)
            axes.set_title(f"AES-{bits} {mode} {direction}", fontsize=11)
            axes.set_xticks(sizes[::3], map(size_name, sizes[::3]))
            axes.yaxis.set_major_formatter(PLAIN_NUMBERS)
            axes.minorticks_off()
        row[0].set_ylabel("GB/s")
    _save(figure, f"Speed by message size, at each design's best group size: {hardware}", path)


def by_threads(records: Records, hardware: str, path: Path) -> None:
    figure = Figure((13, 4), layout="constrained")
    size = max(record["bytes"] for record in records)
    panels = figure.subplots(1, len(designs.OPERATIONS), sharey=True)
    labels = [str(threads) for threads in designs.GROUP_THREADS]
    for axes, (mode, direction) in zip(panels, designs.OPERATIONS, strict=True):
        for design in designs.TEXTBOOK:
            for bits, line in zip(designs.KEY_BITS, ("-", "--", ":"), strict=False):
                own = _where(records, design=design, bits=bits, mode=mode, direction=direction)
                speeds = [_best(_where(own, bytes=size, threads=t)) for t in designs.GROUP_THREADS]
                style = {"color": _COLTABLES[design], "label": f"{design}, {bits}"}
                axes.plot(labels, speeds, f".{line}", **style)
        axes.set(title=f"{mode} {direction}", xlabel="threads in a group")
    panels[0].set_ylabel("GB/s")
    panels[0].set_ylim(bottom=0)
    _save(figure, f"The textbook kernels on {size_name(size)}: {hardware}", path)


def traffic(records: Records, hardware: str, path: Path) -> None:
    """Per AES block. A warp's count is 32 lanes' worth, so it is multiplied by 32."""
    measures = {
        "instructions": lambda r: 32 * r["instructions"],
        "shared memory slots (32 a wavefront)": lambda r: 32 * r["shared_wavefronts"],
        "of which lost to bank conflicts": lambda r: 32 * r["shared_load_conflicts"],
        "DRAM bytes": lambda r: r["dram_read_bytes"] + r["dram_write_bytes"],
    }
    figure = Figure((13, 4), layout="constrained")
    shown = [record for record in records if record["threads"] in (None, 256)]
    operations = list(dict.fromkeys((record["mode"], record["direction"]) for record in shown))
    for axes, (title, measure) in zip(figure.subplots(1, 4), measures.items(), strict=True):
        for index, design in enumerate(dict.fromkeys(record["design"] for record in shown)):
            values = [measure(r) / (r["bytes"] / 16) for r in _where(shown, design=design)]  # type: ignore[no-untyped-call]
            places = [place + 0.22 * (index - 1.5) for place in range(len(values))]
            bars = axes.bar(places, values, 0.22, color=_COLTABLES[design], label=design)
            axes.bar_label(bars, fmt="%.0f", fontsize=7)
        axes.set_xticks(range(len(operations)), map("\n".join, operations))
        axes.set_title(title, fontsize=11)
    _save(figure, f"Profiled work for each 16-byte block of AES-128: {hardware}", path)
