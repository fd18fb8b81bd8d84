"""Inline SVG charts of shares, from 0 to 1."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from itertools import cycle

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555")
_WIDTH, _HEIGHT, _LEFT, _TOP, _LINE = 430, 230, 55, 22, 18
_LEGEND_CHARACTERS = 62
_LABELLED_BAR_PX = 26


def line_chart(
    lines: Mapping[str, Sequence[tuple[float, float]]],
    ticks: Sequence[float],
    across: str,
    up: str,
    *,
    diagonal: bool = False,
) -> str:
    """Draw named lines through their points. The first and the last tick are the ends of the axis."""

    def x(value: float) -> float:
        return round(_LEFT + (value - ticks[0]) / (ticks[-1] - ticks[0]) * _WIDTH, 1)

    marks = [f'<path d="M{_LEFT} {_y(0)}l{_WIDTH} {-_HEIGHT}" stroke="#888" stroke-dasharray="4 4"/>'] * diagonal
    for (name, points), colour in zip(lines.items(), cycle(_COLOURS)):
        path = " ".join(f"{x(at)},{_y(value)}" for at, value in points)
        marks.append(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        marks += (
            f'<circle cx="{x(at)}" cy="{_y(value)}" r="3" fill="{colour}">{_hint(name, value)}</circle>'
            for at, value in points
        )
    return _chart(marks, {f"{tick:g}": x(tick) for tick in ticks}, lines, across, up)


def bar_chart(bars: Mapping[str, Mapping[str, float]], groups: Sequence[str], across: str, up: str) -> str:
    """Draw a bar for each name in each group that it has a value for."""
    slot = _WIDTH / len(groups)
    width = min(60, 0.8 * slot / len(bars))
    middles = {group: round(_LEFT + (i + 0.5) * slot, 1) for i, group in enumerate(groups)}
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


def _chart(marks: list[str], ticks: Mapping[str, float], names: Iterable[str], across: str, up: str) -> str:
    frame = [
        f'<path d="M{_LEFT} {_y(level)}h{_WIDTH}" stroke="#ddd"/>'
        + _text(_LEFT - 6, _y(level) + 4, f"{level:g}", "end")
        for level in (0, 0.2, 0.4, 0.6, 0.8, 1)
    ]
    frame += (_text(x, _y(0) + _LINE, label) for label, x in ticks.items())
    frame.append(_text(_LEFT + _WIDTH / 2, _y(0) + 2.2 * _LINE, across))
    frame.append(f'<g transform="translate(14 {_y(0.5)}) rotate(-90)">{_text(0, 0, up)}</g>')
    bottom = _y(0) + 3 * _LINE
    for name, colour in zip(names, cycle(_COLOURS)):
        short = name if len(name) <= _LEGEND_CHARACTERS else f"...{name[3 - _LEGEND_CHARACTERS :]}"
        frame.append(f'<rect x="{_LEFT}" y="{bottom}" width="11" height="11" fill="{colour}"/>')
        frame.append(_text(_LEFT + 17, bottom + 10, short, "start"))
        bottom += _LINE
    width, label = _LEFT + _WIDTH + 25, escape(f"{up} by {across.lower()}")
    return (
        f'<figure><svg role="img" aria-label="{label}" width="{width}" viewBox="0 0 {width} {bottom}">'
        f"{''.join(frame + marks)}</svg></figure>"
    )


def _y(share: float) -> float:
    return round(_TOP + (1 - share) * _HEIGHT, 1)


def _text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{escape(words)}</text>'


def _hint(name: str, value: float) -> str:
    return f"<title>{escape(name)}: {value:.3f}</title>"
