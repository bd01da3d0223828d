"""Draws charts as inline SVG. Colours come from the page's style sheet; titles give tooltips."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

_WIDTH, _HEIGHT = 520, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 20, 12, 46

MAX_GRID_SIDE = 41


class Series(NamedTuple):
    label: str
    points: Sequence[tuple[float, float]]


class _Scale:
    """Maps a range of values, widened to round numbers, onto a range of pixels."""

    def __init__(self, values: Sequence[float], first: float, last: float) -> None:
        low, high = min(values), max(values)
        span = high - low if high - low > 1e-9 * max(1, abs(high)) else max(1, abs(high))
        power = 10.0 ** math.floor(math.log10(span / 6))
        step = next(k * power for k in (1, 2, 5, 10) if k * power >= span / 6)
        start = math.floor(low / step)
        self.ticks = [k * step for k in range(start, max(math.ceil(high / step), start + 1) + 1)]
        self._first, self._last = first, last

    def __call__(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self._first + share * (self._last - self._first), 1)


def plot(series: Sequence[Series], x_label: str, y_label: str, *, joined: bool) -> str:
    """Draw a line of its own colour for each series, or else dots of one colour."""
    points = [point for one in series for point in one.points]
    x = _Scale([px for px, _ in points], _LEFT, _WIDTH - _RIGHT)
    y = _Scale([py for _, py in points], _HEIGHT - _BOTTOM, _TOP)
    parts = _axis_titles(_WIDTH, _HEIGHT, x_label, y_label)
    for tick in y.ticks:
        parts.append(_line(_LEFT, y(tick), _WIDTH - _RIGHT, y(tick), "grid" if tick else "zero"))
        parts.append(_text(_LEFT - 8, y(tick) + 4, _number(tick), "end"))
    parts += [_text(x(tick), _HEIGHT - _BOTTOM + 18, _number(tick)) for tick in x.ticks]
    for number, one in reversed(list(enumerate(series))):  # the best is drawn last, on top
        colour = f"series{number if joined else 0}"
        if joined:
            path = " ".join(f"{x(px)},{y(py)}" for px, py in one.points)
            parts.append(f'<polyline class="{colour}" points="{path}"/>')
        for px, py in one.points:
            tip = f"{one.label}: {x_label} {_number(px)}, {y_label} {_number(py)}"
            parts.append(_dot(x(px), y(py), 2 if joined else 4, colour, tip))
    return _svg(_WIDTH, _HEIGHT, f"{y_label} against {x_label}", parts)


def grid(deltas: Mapping[tuple[int, ...], float | None], axes: Sequence[str]) -> str:
    """Draw a cell for each trajectory of a field with two axes, darker for a larger delta."""
    xs, ys = (range(min(values), max(values) + 1) for values in zip(*deltas, strict=True))
    side = min(72, 720 // max(len(xs), len(ys)))
    width, height = _LEFT + side * len(xs) + _RIGHT, _TOP + side * len(ys) + _BOTTOM
    known = [delta for delta in deltas.values() if delta is not None]
    low, high = min(known), max(known)
    parts = _axis_titles(width, height, f"steps in {axes[0]}", f"steps in {axes[1]}")
    for (px, py), delta in deltas.items():
        left, top = _LEFT + side * (px - xs[0]), _TOP + side * (ys[-1] - py)
        box = f'x="{left + 1}" y="{top + 1}" width="{side - 2}" height="{side - 2}" rx="3"'
        share, paint, tip, label = 0.0, 'class="empty"', "no delta", "none"
        if delta is not None:
            share = (delta - low) / (high - low) if high > low else 1
            paint = f'class="cell" fill-opacity="{0.1 + 0.9 * share**2:.2f}"'
            tip, label = f"delta {delta:.6f}", _number(round(delta, 3))
        parts.append(f"<rect {box} {paint}><title>({px}, {py}): {tip}</title></rect>")
        if side >= 44:
            kind = "on-dark" if share > 0.75 else "on-light"
            parts.append(_text(left + side / 2, top + side / 2 + 4, label, kind=kind))
    every = math.ceil(28 / side)
    for k, value in enumerate(xs[::every]):
        parts.append(_text(_LEFT + side * (k * every + 0.5), height - _BOTTOM + 18, _number(value)))
    for k, value in enumerate(ys[::every]):
        middle = height - _BOTTOM - side * (k * every + 0.5)
        parts.append(_text(_LEFT - 8, middle + 4, _number(value), "end"))
    return _svg(width, height, "the best delta along each trajectory", parts)


def ranked_dots(deltas: Sequence[tuple[str, float]]) -> str:
    """Draw a line for each label, with a dot at its delta."""
    left = 16 + 7 * max(len(label) for label, _ in deltas)
    width, height = left + _WIDTH, _TOP + 22 * len(deltas) + _BOTTOM
    x = _Scale([delta for _, delta in deltas], left, width - _RIGHT)
    parts = [_text(left + _WIDTH / 2, height - 6, "delta")]
    for tick in x.ticks:
        parts.append(_line(x(tick), _TOP, x(tick), height - _BOTTOM, "grid" if tick else "zero"))
        parts.append(_text(x(tick), height - _BOTTOM + 18, _number(tick)))
    for k, (label, delta) in enumerate(deltas):
        middle = _TOP + 22 * k + 11
        parts.append(_text(left - 10, middle + 4, label, "end"))
        parts.append(_line(left, middle, x(delta), middle, "grid"))
        parts.append(_dot(x(delta), middle, 4, "series0", f"{label}: delta {delta:.6f}"))
    return _svg(width, height, "the best delta along each trajectory", parts)


def _axis_titles(width: int, height: int, x_label: str, y_label: str) -> list[str]:
    upright = _text(-(_TOP + height - _BOTTOM) / 2, 12, y_label)
    level = _text((_LEFT + width - _RIGHT) / 2, height - 6, x_label)
    return [level, f'<g transform="rotate(-90)">{upright}</g>']


def _number(value: float) -> str:
    return f"{value:,.7g}".replace("-", "\N{MINUS SIGN}")


def _text(x: float, y: float, text: str, anchor: str = "middle", kind: str = "label") -> str:
    return f'<text class="{kind}" x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'


def _line(x1: float, y1: float, x2: float, y2: float, kind: str) -> str:
    return f'<line class="{kind}" x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>'


def _dot(x: float, y: float, radius: int, colour: str, tip: str) -> str:
    title = f"<title>{escape(tip)}</title>"
    return f'<circle class="{colour}" cx="{x}" cy="{y}" r="{radius}">{title}</circle>'


def _svg(width: int, height: int, description: str, parts: Sequence[str]) -> str:
    opening = f'<svg role="img" aria-label="{description}" width="{width}"'
    return f'{opening} viewBox="0 0 {width} {height}">{"".join(parts)}</svg>'
