"""A result drawn over its imagery, with its counts, for a notebook."""

import base64
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import rasterio
import shapely
from affine import Affine

from overlens.arrays import Floats, Ids, Pixels
from overlens.colours import GREY, STATUS_COLOURS, Colour, css, outline_colours
from overlens.imagery.grid import Grid, own_grid
from overlens.imagery.ground import apply_affine, reproject_extent
from overlens.imagery.mosaic import Mosaic, open_mosaics
from overlens.imagery.picture import Picture, encode_picture
from overlens.labels.frames import read_output
from overlens.labels.tables import Table

_PICTURE_PX = 1000
# The longest side that is shown, in the scene's own pixels. Without overviews, every one of them has to be decoded.
_VIEW_PX, _VIEW_WITH_OVERVIEWS_PX = 4096, 12_000
_ENOUGH_TO_CENTRE = 1000  # shapes


class Drawing(NamedTuple):
    pixels: Pixels | None
    colours: Mapping[str, Colour]  # by class
    caption: str


def draw_layer(summary: Mapping[str, Any], path: Path, mosaics: Sequence[Mosaic], crs: str | None) -> Drawing:
    """Outline the features on the scene that has the most, or on a part of it that has some."""
    table, names = read_output(path, crs), list(_figures(summary))
    mosaic, rows = _busiest(table, mosaics)
    grid = own_grid(mosaic)
    some = table.store.repaired(rows[:: 1 + len(rows) // _ENOUGH_TO_CENTRE])
    centres = shapely.get_coordinates(grid.to_pixels(shapely.centroid(some), table.store.crs))
    overviews = all(source.overviews for source in mosaic.sources)
    view = _part(grid, centres, _VIEW_WITH_OVERVIEWS_PX if overviews else _VIEW_PX)
    rows = _in_view(table, None if mosaic.placed else rows, view)

    picture, colours = Picture([mosaic], view, _PICTURE_PX), dict(zip(names, outline_colours(names), strict=True))
    column = "damage" if "grades" in summary else "class"
    if summary.get("existing"):
        column, colours = "status", STATUS_COLOURS
    classes = _column(table, column)[rows]
    for name, colour in colours.items():
        members = rows[classes == name] if names[1:] else rows
        picture.outline(table.store.repaired(members), table.store.crs, colour)
    return Drawing(picture.pixels, colours, _caption(mosaic, view != grid))


def draw_cover(raster: Path, mosaic: Mosaic) -> Drawing:
    """Tint the scene, or the middle of a large one, with its classes."""
    from overlens.labels.class_tags import class_names

    grid = own_grid(mosaic)
    view = _part(grid, np.empty((0, 2)), _VIEW_PX)
    imagery, tint = (Picture(each, view, _PICTURE_PX).pixels for each in ([mosaic], open_mosaics([str(raster)])))
    with rasterio.open(raster) as file:
        colours = {name: file.colormap(1)[number][:3] for number, name in class_names(file).items()}
    return Drawing(cv2.addWeighted(imagery, 0.5, tint, 0.5, 0), colours, _caption(mosaic, view != grid))


def as_html(summary: Mapping[str, Any], drawing: Drawing) -> str:
    """Return markup in which every name and note is text, also to a notebook's MathJax."""
    picture = ""
    if drawing.pixels is not None:
        encoded = base64.b64encode(encode_picture(drawing.pixels, ".jpg")).decode()
        picture = f'<img src="data:image/jpeg;base64,{encoded}" alt="The result over the imagery">'
    legend = " ".join(
        '<span style="white-space:nowrap;margin-right:1em">'
        f'<span style="color:{css(drawing.colours.get(name, GREY))}">■</span> <b>{figure}</b> {escape(name)}</span>'
        for name, figure in _figures(summary).items()
    )
    notes = "".join(f"<br><small>{escape(line)}</small>" for line in (drawing.caption, *summary["notes"]))
    return f'<div class="tex2jax_ignore mathjax_ignore">{picture}<p>{legend}{notes}</p></div>'


def _figures(summary: Mapping[str, Any]) -> dict[str, str]:
    """Return each class's count or, for land cover, its share."""
    if "rasters" in summary:
        largest = sorted(summary["classes"].items(), key=lambda each: -each[1]["share"])
        return {name: f"{each['share']:.1%}" for name, each in largest if each["pixels"]}
    totals = {name: summary[name] for name in ("buildings", "spots") if name in summary}
    statuses = (summary.get("existing") or {}).get("status")
    counts = statuses or summary.get("grades") or summary.get("classes") or totals
    return {name: f"{count:,}" for name, count in counts.items()}


def _column(table: Table, name: str) -> Any:
    """GeoJSON with no features has no columns either."""
    return table.columns[name].to_numpy() if len(table.store) else np.empty(0, dtype=object)


def _busiest(table: Table, mosaics: Sequence[Mosaic]) -> tuple[Mosaic, Ids]:
    images = _column(table, "image")
    counts = Counter(images)
    mosaic = max(mosaics, key=lambda mosaic: sum(counts[source.name] for source in mosaic.sources))
    own = {source.name for source in mosaic.sources}
    return mosaic, np.flatnonzero([image in own or len(mosaics) == 1 for image in images])


def _part(grid: Grid, points: Floats, longest: int) -> Grid:
    """Return at most `longest` pixels a side of a grid, around the point with the most neighbours, if any."""
    whole, size = np.array(grid.size), np.minimum(grid.size, longest)
    neighbours = (np.abs(points[:, None] - points) < size / 2).all(axis=2).sum(axis=1)
    centre = points[neighbours.argmax()] if neighbours.any() else whole / 2
    left, top = np.floor((centre - size / 2).clip(0, whole - size)).tolist()
    return replace(grid, transform=grid.transform @ Affine.translation(left, top), size=tuple(size.tolist()))


def _in_view(table: Table, among: Ids | None, view: Grid) -> Ids:
    store = table.store
    outline = reproject_extent(apply_affine(view.window.box, view.transform), view.crs, store.crs)
    west, south, east, north = outline.bounds
    near = [np.empty(0, dtype=int)]
    for rows in store.batches(among):
        bounds = store.bounds_as_given(rows)  # parsing a million shapes would take seconds
        near.append(rows[(bounds[:, :2] < (east, north)).all(axis=1) & (bounds[:, 2:] > (west, south)).all(axis=1)])
    return np.concatenate(near)


def _caption(mosaic: Mosaic, partial: bool) -> str:
    return f"The picture shows {'a part of ' if partial else ''}{mosaic.sources[0].name}."
