"""Inline SVG charts."""

import math
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import cycle
from statistics import fmean

from overlens.arrays import Floats

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555")
_DASHES = ("none", "7 3", "2 3")  # for when the colours run out
_STROKES = [f'stroke="{colour}" stroke-dasharray="{dashes}"' for dashes in _DASHES for colour in _COLOURS]
_FIFTHS = (0, 0.2, 0.4, 0.6, 0.8, 1)
_WIDTH, _HEIGHT, _LEFT, _TOP, _LINE = 430, 230, 55, 22, 18
_LEGEND_CHARACTERS = 60
_LABELLED_BAR_PX = 26
_MOST_DOTS, _MOST_POINTS = 60, 400  # in one line


def line_chart(
    lines: Mapping[str, Sequence[tuple[float, float]] | Floats],
    across: str,
    up: str,
    *,
    ticks: Sequence[float] = _FIFTHS,
    diagonal: bool = False,
) -> str:
    """Draw named lines through their points. The first and the last tick are the ends of the axis."""
    highest = max([1, *(math.ceil(value) for points in lines.values() for _, value in points)])

    def x(value: float) -> float:
        return _x((value - ticks[0]) / (ticks[-1] - ticks[0]))

    marks = [f'<path d="M{_LEFT} {_y(0)}l{_WIDTH} {-_HEIGHT}" stroke="#888" stroke-dasharray="4 4"/>'] * diagonal
    for (name, points), stroke, colour in zip(lines.items(), cycle(_STROKES), cycle(_COLOURS)):
        shown = [(x(at), _y(value / highest), value) for at, value in points[:: -1 - len(points) // _MOST_POINTS]]
        path = " ".join(f"{left},{top}" for left, top, _ in shown)
        marks.append(f'<polyline points="{path}" fill="none" stroke-width="2" {stroke}/>')
        if len(shown) <= _MOST_DOTS:
            marks += (_dot(left, top, colour, name, value) for left, top, value in shown)
    return _chart(marks, {f"{tick:g}": x(tick) for tick in ticks}, lines, across, up, highest)


def bar_chart(bars: Mapping[str, Mapping[str, float]], groups: Sequence[str], across: str, up: str) -> str:
    """Draw a bar for each name in each group that it has a share for."""
    width = min(60, 0.8 * _WIDTH / len(groups) / len(bars))
    middles = {group: _x((i + 0.5) / len(groups)) for i, group in enumerate(groups)}
    marks = []
    for i, ((name, values), colour) in enumerate(zip(bars.items(), cycle(_COLOURS))):
        for group, value in values.items():
            left = middles[group] + (i - len(bars) / 2) * width
            marks.append(
                f'<rect x="{left + 1:.1f}" y="{_y(value)}" width="{width - 2:.1f}" height="{value * _HEIGHT:.1f}" '
                f'fill="{colour}">{_hint(name, value)}</rect>'
            )
            if width >= _LABELLED_BAR_PX:
                marks.append(_text(round(left + width / 2, 1), _y(value) - 4, f"{value:.2f}"))
    return _chart(marks, middles, bars, across, up)


def spread_chart(columns: Mapping[str, tuple[Sequence[float], Sequence[float] | None]], across: str, up: str) -> str:
    """Draw named columns of shares as dots, with a tick at their mean and a band over their interval."""
    marks = []
    for i, ((name, (values, interval)), colour) in enumerate(zip(columns.items(), cycle(_COLOURS))):
        x, (low, high) = _x((i + 0.5) / len(columns)), interval or (0, 0)
        marks += [
            f'<path d="M{x} {_y(low)}V{_y(high)}" stroke="{colour}" stroke-width="14" opacity=".25"/>',
            f'<path d="M{x - 12} {_y(fmean(values))}h24" stroke="{colour}" stroke-width="2"/>',
            *(_dot(x, _y(value), colour, name, value) for value in values),
        ]
    return _chart(marks, {}, columns, across, up)


def _chart(
    marks: list[str], ticks: Mapping[str, float], names: Iterable[str], across: str, up: str, highest: float = 1
) -> str:
    """Put axes around the marks, and a legend under them."""
    frame = [
        f'<path d="M{_LEFT} {_y(level)}h{_WIDTH}" stroke="#ddd"/>'
        + _text(_LEFT - 6, _y(level) + 4, f"{level * highest:g}", "end")
        for level in _FIFTHS
    ]
    frame += (_text(x, _y(0) + _LINE, label) for label, x in ticks.items())
    frame.append(_text(_x(0.5), _y(0) + 2.2 * _LINE, across))
    frame.append(f'<g transform="translate(14 {_y(0.5)}) rotate(-90)">{_text(0, 0, up)}</g>')
    bottom = _y(0) + 3 * _LINE
    for name, stroke in zip(names, cycle(_STROKES)):
        short = name if len(name) <= _LEGEND_CHARACTERS else f"...{name[3 - _LEGEND_CHARACTERS :]}"
        frame.append(f'<path d="M{_LEFT} {bottom + 6}h22" stroke-width="6" {stroke}/>')
        frame.append(_text(_LEFT + 28, bottom + 10, short, "start"))
        bottom += _LINE
    width, label = _LEFT + _WIDTH + 25, escape(f"{up} by {across.lower()}")
    return (
        f'<figure><svg role="img" aria-label="{label}" width="{width}" viewBox="0 0 {width} {bottom}">'
        f"{''.join(frame + marks)}</svg></figure>"
    )


def _x(share: float) -> float:
    return round(_LEFT + share * _WIDTH, 1)


def _y(share: float) -> float:
    return round(_TOP + (1 - share) * _HEIGHT, 1)


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'


def _dot(x: float, y: float, colour: str, name: str, value: float) -> str:
    return f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}">{_hint(name, value)}</circle>'


def _hint(name: str, value: float) -> str:
    return f"<title>{escape(name)}: {value:.3f}</title>"
