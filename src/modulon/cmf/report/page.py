"""Writes the page. It has no script and loads nothing; the file's text is escaped or typeset."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from importlib import resources
from pathlib import Path

from modulon.cmf.equivalences.catalogue import Catalogue
from modulon.cmf.expressions import rational, typeset
from modulon.cmf.report import charts, curves
from modulon.cmf.report.charts import Series
from modulon.cmf.report.entries import ClassEntry, entries_of
from modulon.cmf.report.equations import Equation
from modulon.cmf.report.summary import Summary
from modulon.cmf.sweep.outputs.rows import ResultRow, reading_text
from modulon.cmf.walks.matrices import entrywise
from modulon.cmf.walks.walk import Walk
from modulon.errors import InputError
from modulon.io.files import FilePath

_N_SHOWN = 6  # walks that are plotted and have their step shown; each has a colour in page.css
_N_TRAJECTORIES = 30
_CELL_LENGTH, _SECTION_LENGTH = 48, 240  # a longer formula is shown on request

_TEMPLATE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<h1>{title}</h1>
{body}
</body>
</html>
"""
_CLASSES = (
    "<p class='aside'>The best walk of each class of equivalent walks in the ranking. Walks to a"
    " rational limit are left out. Each equivalence is proven; names and limiting deltas are"
    " numerical evidence. A field's walk is shown as the simplest continued fraction that its"
    " direction gives, and its step up to a scalar, from n = 0.</p>"
)
_UNGROUPED = "<p class='aside'>Rows that cannot be walked again are not grouped.</p>"


def render(summary: Summary, path: FilePath, catalogue: Catalogue) -> str:
    """Return the HTML of the report on the result file at `path`."""
    n_more = summary.n_problems - len(summary.problems)
    problems = [*summary.problems, *([f"And {n_more:,} more."] if n_more else [])]
    best = summary.ranking.best()
    entries = entries_of(best, summary.header, catalogue)
    sections = {
        "Ranking": _ranking(best),
        "Delta over the trajectories": _trajectories(summary),
        "Delta and convergence rate": "" if summary.axes else _scatter(best),
        "Convergence": _convergence(entries[:_N_SHOWN]),
        "Classes": _classes(entries),
        "Problems": _items(map(escape, problems)),
    }
    body = [f"<h2>{title}</h2>\n{html}" for title, html in sections.items() if html]
    return _TEMPLATE.format(
        title=escape(f"Sweep of {summary.header.get('name') or Path(path).name}"),
        style=resources.files(__package__).joinpath("page.css").read_text("utf-8"),
        body="\n".join([_introduction(summary), *body]),
    )


def _introduction(summary: Summary) -> str:
    counts = ", ".join(f"{n:,} {status}" for status, n in summary.statuses.most_common())
    text = f"{summary.statuses.total():,} walks: {counts or 'none has a delta'}."
    if isinstance(count := summary.header.get("count"), int):
        n_rows = summary.statuses.total()
        if summary.header.get("top"):
            text = f"The best {n_rows:,} of {count:,} walks."
        if summary.header.get("version") == 3:
            is_grouped = any(row["class_size"] for row in summary.ranking.best())
            text = f"{n_rows:,} {'classes' if is_grouped else 'hits'} from {count:,} walks."
    if summary.statuses["filtered"]:
        text += " Filtered walks were dropped by the float pass and never measured."
    return (
        f"<p>{text}</p><p class='aside'>Delta is defined by |<i>p</i>/<i>q</i> &minus; <i>L</i>| ="
        " <i>q</i><sup>&minus;(1 + &delta;)</sup>, with <i>p</i>/<i>q</i> in lowest terms."
        " Where no limit <i>L</i> was given, the value at twice the depth stands in for it.</p>"
    )


def _ranking(best: Sequence[ResultRow]) -> str:
    if not best:
        return "<p>No walk has a delta.</p>"
    table = [
        {
            "rank": str(rank),
            "delta": _number(row["delta"], ".6f"),
            "rate": _number(row["convergence_rate"], ".3f"),
            "start": escape(_position(row["start"])),
            "trajectory": escape(_position(row["trajectory"])),
            "a(n)": _math(row["a"], _CELL_LENGTH),
            "b(n)": _math(row["b"], _CELL_LENGTH),
            "limit": _limit(row, _CELL_LENGTH),
            "depth": _number(row["depth"], ","),
            "name": escape(row["name"] or ""),
        }
        for rank, row in enumerate(best, 1)
    ]
    numeric = ("rank", "delta", "rate", "depth")
    filled = [key for key in table[0] if any(cells[key] for cells in table)]
    kinds = {key: "number" if key in numeric else "text" for key in filled}

    def line(tag: str, cells: Mapping[str, str]) -> str:
        html = "".join(f'<{tag} class="{kind}">{cells[key]}</{tag}>' for key, kind in kinds.items())
        return f"<tr>{html}</tr>"

    head, body = line("th", {key: key for key in kinds}), "\n".join(line("td", x) for x in table)
    html = f'<div class="scroll"><table><thead>{head}</thead>\n{body}</table></div>'
    more = "; the table scrolls" if len(best) > 10 else ""
    caption = f"The best {len(best):,}{more}. The rate is \N{MINUS SIGN}log|error| / depth."
    return _figure(html, caption)


def _trajectories(summary: Summary) -> str:
    best = summary.best_trajectories(_N_TRAJECTORIES)
    if not best:
        return ""
    spans = [max(steps) - min(steps) for steps in zip(*summary.by_trajectory, strict=True)]
    if len(spans) == 2 and max(spans) < charts.MAX_GRID_SIDE:
        chart = charts.grid(summary.by_trajectory, summary.axes)
        caption = "The best delta over all starts; a stronger colour is better."
    else:
        chart = charts.ranked_dots([(str(steps), delta) for steps, delta in best])
        caption = f"The best trajectories in ({', '.join(summary.axes)}), each at its best start."
    return _figure(chart, caption)


def _scatter(best: Sequence[ResultRow]) -> str:
    series = [
        Series(f"rank {rank}", [(row["convergence_rate"], row["delta"])])
        for rank, row in enumerate(best, 1)
        if row["convergence_rate"] is not None
    ]
    if not series:
        return ""
    chart = charts.plot(series, "convergence rate", "delta", joined=False)
    return _figure(chart, "A dot for each formula in the ranking.")


def _convergence(shown: Sequence[ClassEntry]) -> str:
    plotted = [
        (f"{rank}. {_label(row)}", points)
        for rank, (row, walk, *_) in enumerate(shown, 1)
        if walk and (row["depth"] or 0) > 0 and (points := curves.curve(walk, row["depth"]))
    ]
    if not plotted:
        reason = "These rows cannot be walked again. The JSON Lines output records all it takes."
        return f"<p>{reason}</p>" if shown else ""
    deltas = [Series(name, [(p.depth, p.delta) for p in points]) for name, points in plotted]
    digits = [Series(name, [(p.depth, p.digits) for p in points]) for name, points in plotted]
    legend = (f'<b class="series{k}"></b>{escape(name)}' for k, (name, _) in enumerate(plotted))
    figures = _figure(charts.plot(deltas, "depth", "delta", joined=True), "The exact delta.")
    chart = charts.plot(digits, "depth", "correct digits", joined=True)
    figures += _figure(chart, "Digits of the limit.")
    return f'<div class="legend">{_items(legend)}</div><div class="pair">{figures}</div>'


def _classes(entries: Sequence[ClassEntry]) -> str:
    sections = []
    for rank, entry in enumerate(entries, 1):
        row, walk = entry.row, entry.walk
        lines = _formula_lines(entry) | _class_lines(row)
        if walk and not walk.is_fraction and rank <= _N_SHOWN:
            lines["step"] = _matrix(walk)
        terms = "".join(f"<dt>{key}</dt><dd>{html}</dd>" for key, html in lines.items() if html)
        title = f"{rank}. {escape(_label(row))}"
        delta = f"&delta; = {_number(row['delta'], '.6f')}"
        sections.append(f"<section><h3>{title} <span>{delta}</span></h3><dl>{terms}</dl></section>")
    note = "" if all(entry.row["class_size"] for entry in entries) else _UNGROUPED
    return _CLASSES + note + "\n".join(sections) if sections else ""


def _formula_lines(entry: ClassEntry) -> dict[str, str]:
    row, _, formula, limit = entry
    if formula is None:
        return {"a(n)": _math(row["a"]), "b(n)": _math(row["b"])}
    equation = Equation(formula, limit)
    return {
        "fraction": equation.mathml(),
        "a(n)": _math(equation.a),
        "b(n)": _math(equation.b),
        "LaTeX": f'<code class="latex">{escape(equation.latex())}</code>',
    }


def _class_lines(row: ResultRow) -> dict[str, str]:
    limiting = _number(row["limiting_delta"], ".4f")
    if limiting and row["limiting_delta_error"]:
        limiting += f" &plusmn; {max(row['limiting_delta_error'], 1e-4):.4f}"
    reduction = {True: ", with factorial reduction", False: ", without factorial reduction"}
    convergence = (row["convergence"] or "") + reduction.get(row["factorial_reduction"], "")
    return {
        "limit": _limit(row) if row["limit"] or row["identified"] else "no name was found",
        "value": f"<code>{escape(row['value'])}</code>" if row["value"] else "",
        "name": escape(row["name"] or ""),
        "limiting delta": limiting,
        "convergence": escape(convergence),
        "catalogue": escape(row["catalogue"] or ""),
        "walks in the class": _number(row["class_size"], ","),
        "bits of q": _number(row["q_bits"], ","),
        "initial values": escape(str(row["initial_values"] or "")),
        "reading": reading_text(row),
    }


def _matrix(walk: Walk) -> str:
    texts = entrywise(rational.polynomial_text, walk.step.matrix)
    rows = ("".join(f"<td>{_math(text)}</td>" for text in row) for row in texts)
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div class="scroll"><table class="matrix">{body}</table></div>'


def _limit(row: ResultRow, room: int = _SECTION_LENGTH) -> str:
    mark = f' <span class="mark">{escape(row["kind"])}</span>' if row["kind"] else ""
    if exact := row["limit"] or row["identified"]:
        return _math(exact, room) + mark
    digits, _, exponent = (row["value"] or "").partition("e")
    text = digits[:18] + "\N{HORIZONTAL ELLIPSIS}" + (exponent and f"e{exponent}") if digits else ""
    return escape(text) + mark


def _math(text: str | None, room: int = _SECTION_LENGTH) -> str:
    if not text:
        return ""
    try:
        html = typeset.mathml(text)
    except InputError:
        html = f"<code>{escape(text)}</code>"
    if len(text) > room:
        return f"<details><summary>{escape(text[:16])}&hellip;</summary>{html}</details>"
    return html


def _label(row: ResultRow) -> str:
    if row["start"] and row["trajectory"]:
        return f"from {_position(row['start'])} along {_position(row['trajectory'])}"
    text = f"PCF({row['a']}, {row['b']})".replace("**", "^").replace("*n", "n")
    return text if len(text) <= 60 else text[:59] + "\N{HORIZONTAL ELLIPSIS}"


def _position(position: Mapping[str, object] | None) -> str:
    return f"({', '.join(map(str, position.values()))})" if position else ""


def _number(value: float | None, style: str) -> str:
    return "" if value is None else format(value, style).replace("-", "&minus;")


def _figure(content: str, caption: str) -> str:
    return f"<figure>{content}<figcaption>{escape(caption)}</figcaption></figure>"


def _items(items: Iterable[str]) -> str:
    html = "".join(f"<li>{item}</li>" for item in items)
    return f"<ul>{html}</ul>" if html else ""
