"""A one-file HTML report of an evaluation."""

import base64
from collections.abc import Sequence
from html import escape
from typing import Any

from overlens.arrays import Pixels
from overlens.imagery.grid import Grid
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.picture import SKY_BLUE, VERMILION, YELLOW, Outlines, draw_scene
from overlens.scoring.matching import Comparison

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse } th, td { padding: .3rem .8rem; border-bottom: 1px solid #ccc; text-align: left }
figure { margin: 1.5rem 0 } img { max-width: 100% }
"""
PICTURES, PICTURE_PX = 6, 1400


def draw_comparison(mosaic: Mosaic, grid: Grid, comparison: Comparison, caption: str, longest: int) -> Pixels:
    layers = (
        Outlines("missed", SKY_BLUE, comparison.misses),
        Outlines("false", VERMILION, comparison.false_alarms),
        Outlines("found", YELLOW, comparison.hits),
    )
    return draw_scene(mosaic, grid, layers, caption, longest)


def page(model: str, lead: str, sections: dict[str, str]) -> str:
    """Return the whole page. `sections` maps headings to markup from the functions below; the rest is plain text."""
    title = escape(f"Evaluation of {model}")
    body = "".join(f"<h2>{escape(heading)}</h2>{markup}" for heading, markup in sections.items())
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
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


def figures_of(pictures: Sequence[tuple[str, bytes]]) -> str:
    """Show named JPEG pictures."""
    return "".join(
        f'<figure><img alt="Footprints on the scene" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'
        f"<figcaption>{escape(name)}</figcaption></figure>"
        for name, jpeg in pictures
    )


def _row(cells: Sequence[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
