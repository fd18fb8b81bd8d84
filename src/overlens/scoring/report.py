"""The parts of a one-file HTML report. All text that they are given stays text."""

import base64
from collections.abc import Sequence
from html import escape
from typing import Any

from overlens.colours import Colour

PICTURES, PICTURE_PX = 6, 1400

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; max-width: 66rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse } th, td { padding: .3rem .8rem; border-bottom: 1px solid #ccc; text-align: left }
figure { display: inline-block; margin: .7rem .5rem .7rem 0; vertical-align: top } img, svg { max-width: 100% }
figcaption { width: 0; min-width: 100%; overflow-wrap: anywhere; font-size: .85rem }
svg text { font-size: 13px } td:first-child { white-space: nowrap } section { overflow-x: auto }
"""


def page(model: str, lead: str, sections: dict[str, str]) -> str:
    return titled_page(f"Evaluation of {model}", lead, sections)


def titled_page(title: str, lead: str, sections: dict[str, str]) -> str:
    """Return the whole page. `sections` maps headings to markup, such as tables and charts."""
    title = escape(title)
    body = "".join(f"<section><h2>{escape(heading)}</h2>{markup}</section>" for heading, markup in sections.items())
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<h1>{title}</h1>{paragraphs(lead)}{body}</html>"
    )


def paragraphs(*texts: str) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts)


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return f"<table>{_row(headings, 'th')}{''.join(_row(cells, 'td') for cells in rows)}</table>"


def confusion_table(summary: dict[str, Any]) -> str:
    rows = [
        [name, *map(str, counts), f"{summary['class_f1'][name]:.3f}"]
        for name, counts in zip(summary["classes"], summary["confusion"], strict=True)
    ]
    return table(["Called:", *summary["classes"], "not-observed", "F1"], rows)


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
