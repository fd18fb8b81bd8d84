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
_HEADINGS = (
    "Data",
    "F1",
    "95% interval",
    "Precision",
    "Recall",
    "Found",
    "False",
    "Missed",
    "Labelled ground",
)


def draw_comparison(mosaic: Mosaic, grid: Grid, comparison: Comparison, caption: str, longest: int) -> Pixels:
    layers = (
        Outlines("missed", SKY_BLUE, comparison.misses),
        Outlines("false", VERMILION, comparison.false_alarms),
        Outlines("found", YELLOW, comparison.hits),
    )
    return draw_scene(mosaic, grid, layers, caption, longest)


def render_report(summary: dict[str, Any], pictures: Sequence[tuple[str, bytes]]) -> str:
    """Return the page for `overlens.evaluate`'s summary and named JPEG pictures."""
    rows = "".join(_row(_cells(data), "td") for data in summary["data"])
    figures = "".join(
        f'<figure><img alt="Footprints on the scene" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}">'
        f"<figcaption>{escape(name)}</figcaption></figure>"
        for name, jpeg in pictures
    )
    title = escape(f"Evaluation of {summary['model']}")
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
        f"<h1>{title}</h1><p>Footprint F1 is {summary['f1']:.3f}. A footprint is found when its IoU with a "
        f"labelled building is above 0.5.</p><table>{_row(_HEADINGS, 'th')}{rows}</table>"
        f"<h2>The scenes with the most errors</h2>{figures}</html>"
    )


def _cells(data: dict[str, Any]) -> list[str]:
    shares = [f"{data[key]:.3f}" for key in ("precision", "recall")]
    interval = "{:.3f} to {:.3f}".format(*data["f1_interval"])
    counts = [str(data[key]) for key in ("tp", "fp", "fn")]
    return [data["path"], f"{data['f1']:.3f}", interval, *shares, *counts, data["labelled_ground"]]


def _row(cells: Sequence[str], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"
