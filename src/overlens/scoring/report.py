"""A one-file HTML report of an evaluation."""

import base64
import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from overlens.arrays import Floats, Pixels
from overlens.imagery.grid import Grid
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.picture import SKY_BLUE, VERMILION, YELLOW, Colour, Outlines, draw_scene
from overlens.scoring.matching import Comparison

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse } th, td { padding: .3rem .8rem; border-bottom: 1px solid #ccc; text-align: left }
figure { display: inline-block; margin: .7rem .5rem .7rem 0; vertical-align: top } img, svg { max-width: 100% }
figcaption { width: 0; min-width: 100%; overflow-wrap: anywhere; font-size: .85rem }
svg text { font-size: 13px } td:first-child { white-space: nowrap } section { overflow-x: auto }
"""
_LINE_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000")
_STYLES = [(dashes, colour) for dashes in ("none", "7 3", "2 3") for colour in _LINE_COLOURS]
_CHART_PX, _MOST_POINTS = 360, 400
PICTURES, PICTURE_PX = 6, 1400


def draw_comparison(mosaic: Mosaic, grid: Grid, comparison: Comparison, caption: str, longest: int) -> Pixels:
    layers = (
        Outlines("missed", SKY_BLUE, comparison.misses),
        Outlines("false", VERMILION, comparison.false_alarms),
        Outlines("found", YELLOW, comparison.hits),
    )
    return draw_scene(mosaic, grid, layers, caption, longest)


def page(model: str, lead: str, sections: dict[str, str]) -> str:
    return titled_page(f"Evaluation of {model}", lead, sections)


def titled_page(title: str, lead: str, sections: dict[str, str]) -> str:
    """Return the whole page. `sections` maps headings to markup from the functions below; the rest is plain text."""
    title = escape(title)
    body = "".join(f"<section><h2>{escape(heading)}</h2>{markup}</section>" for heading, markup in sections.items())
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<h1>{title}</h1><p>{escape(lead)}</p>{body}</html>"
    )


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return f"<table>{_row(headings, 'th')}{''.join(_row(cells, 'td') for cells in rows)}</table>"


def confusion_table(summary: dict[str, Any]) -> str:
    rows = [
        [name, *map(str, counts), f"{summary['class_f1'][name]:.3f}"]
        for name, counts in zip(summary["classes"], summary["confusion"], strict=True)
    ]
    return table(["Called:", *summary["classes"], "not-observed", "F1"], rows)


def curves_chart(curves: Mapping[str, Floats], across: str, up: str) -> str:
    """Draw named (n, 2) curves that run across from 0 to 1."""
    highest = max([1, *(math.ceil(curve[:, 1].max(initial=0)) for curve in curves.values())])
    side, left, top = _CHART_PX, 55, 10
    parts = [
        f'<text x="{left + side / 2}" y="{top + side + 38}" text-anchor="middle">{escape(across)}</text>',
        f'<text transform="translate(14 {top + side / 2}) rotate(-90)" text-anchor="middle">{escape(up)}</text>',
    ]
    for tick in (0, 0.25, 0.5, 0.75, 1):
        x, y = left + tick * side, top + (1 - tick) * side
        parts.append(
            f'<path d="M{x} {top}v{side}M{left} {y}h{side}" stroke="#ddd"/>'
            f'<text x="{x}" y="{top + side + 18}" text-anchor="middle">{tick}</text>'
            f'<text x="{left - 6}" y="{y + 4}" text-anchor="end">{tick * highest:g}</text>'
        )
    for i, (name, curve) in enumerate(curves.items()):
        shown = curve[:: -1 - len(curve) // _MOST_POINTS]
        points = [f"{left + x * side:.1f},{top + (1 - y / highest) * side:.1f}" for x, y in shown]
        line = " ".join(points + points[-1:])  # so that a lone point shows too
        dashes, colour = _STYLES[i % len(_STYLES)]
        style = f'fill="none" stroke-width="2" stroke="{colour}" stroke-dasharray="{dashes}"'
        x, y = left + side + 20, top + 8 + 18 * i
        parts.append(
            f'<polyline points="{line}" stroke-linecap="round" {style}/>'
            f'<path d="M{x} {y}h24" {style}/>'
            f'<text x="{x + 30}" y="{y + 4}">{escape(name)}</text>'
        )
    size = left + side + 340, top + max(side + 45, 18 * len(curves))
    return '<svg role="img" width="{0}" viewBox="0 0 {0} {1}">{2}</svg>'.format(*size, "".join(parts))


def spread_chart(rows: Mapping[str, tuple[Sequence[float], Sequence[float] | None]], across: str) -> str:
    """Draw named rows of values from 0 to 1 as dots, with a tick at their mean and a band over their interval."""
    side, top, bottom = _CHART_PX, 10, 10 + 26 * len(rows)
    parts = [f'<text x="{10 + side / 2}" y="{bottom + 38}" text-anchor="middle">{escape(across)}</text>']
    for tick in (0, 0.25, 0.5, 0.75, 1):
        x = 10 + tick * side
        parts.append(
            f'<path d="M{x} {top}V{bottom}" stroke="#ddd"/>'
            f'<text x="{x}" y="{bottom + 18}" text-anchor="middle">{tick}</text>'
        )
    for i, (name, (values, interval)) in enumerate(rows.items()):
        y, colour = top + 13 + 26 * i, _LINE_COLOURS[i % len(_LINE_COLOURS)]
        xs = [10 + side * value for value in values]
        low, high = (10 + side * end for end in interval or (0, 0))
        parts += [
            f'<path d="M{low:.1f} {y}H{high:.1f}" stroke="{colour}" stroke-width="14" opacity=".25"/>',
            f'<path d="M{sum(xs) / len(xs):.1f} {y - 10}v20" stroke="{colour}" stroke-width="2"/>',
            *(f'<circle cx="{x:.1f}" cy="{y}" r="3" fill="{colour}"/>' for x in xs),
            f'<text x="{side + 24}" y="{y + 4}">{escape(name)}</text>',
        ]
    return '<svg role="img" width="{0}" viewBox="0 0 {0} {1}">{2}</svg>'.format(side + 300, bottom + 45, "".join(parts))


def legend(names: Sequence[str], colours: Sequence[Colour]) -> str:
    swatches = (
        f'<span style="color: rgb{colour}">&#9632;</span>&nbsp;{escape(name)}'
        for name, colour in zip(names, colours, strict=True)
    )
    return f"<p>{' &ensp; '.join(swatches)}</p>"


def figures_of(pictures: Sequence[tuple[str, bytes]]) -> str:
    """Show named JPEG pictures."""
    return "".join(
        f'<figure><img alt="Outlines on the imagery" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'
        f"<figcaption>{escape(name)}</figcaption></figure>"
        for name, jpeg in pictures
    )


def _row(cells: Sequence[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
