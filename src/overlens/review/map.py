"""Draw a result as one SVG element, on its imagery where that is at hand."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Shapes
from overlens.colours import Colour
from overlens.errors import OverlensError
from overlens.imagery.grid import Grid, Scale, plan_shared_grid
from overlens.imagery.ground import metres_per_unit, reproject_points
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.pairings import pair_strips
from overlens.imagery.picture import Picture, encode_picture
from overlens.imagery.source import find_rasters
from overlens.imagery.strips import open_strips
from overlens.labels.store import ShapeStore
from overlens.review.longitudes import eastern, straddle
from overlens.review.origin import Origin
from overlens.tasks.cutouts import rings_of

_SIDE, _PICTURE_PX = 1000, 1600
_MOST_OUTLINES, _DOT = 5000, 3  # more features, or smaller ones, are drawn as dots


def draw_map(store: ShapeStore, layers: Sequence[tuple[Ids, Colour]], origin: Origin | None, image: str | None) -> str:
    """Draw each layer's rows in its colour, the last on top. `image` is the file that shapes in pixels are on."""
    rows = np.concatenate([members for members, _ in layers])
    bounds = np.full((len(store), 4), np.nan)
    for batch in store.batches(rows):
        bounds[batch] = store.bounds_as_given(batch)
    if np.isnan(bounds).all():
        return ""
    backdrop, grid = _backdrop(origin, image)
    if wraps := straddle(bounds.reshape(-1, 2), store.crs):
        bounds = eastern(bounds.reshape(-1, 2)).reshape(-1, 4)
    corners = np.array([np.nanmin(bounds[:, :2], axis=0), np.nanmax(bounds[:, 2:], axis=0)])
    unit = metres_per_unit(store.crs, corners.mean(axis=0)[None])[0] * (1, -1) if store.crs else np.ones(2)

    def flat(points: Floats) -> Floats:
        if grid is None:
            return np.asarray((eastern(points) if wraps else points) * unit)
        return np.column_stack(~grid.transform @ tuple(reproject_points(points, store.crs, grid.crs).T))

    low, high = np.sort(flat(corners), axis=0)
    low, high = low - (margin := 0.04 * (high - low).max()), high + margin
    zoom = _SIDE / (high - low).max()

    def placed(points: Floats) -> Floats:
        return np.asarray((flat(points) - low) * zoom)

    size = np.nanmedian(bounds[:, 2] - bounds[:, 0]) / np.ptp(corners, axis=0).max() * _SIDE
    parts = ['<rect width="100%" height="100%" fill="#20262c"/>']
    if grid is not None:
        (x, y), (across, down) = -low * zoom, np.array(grid.size) * zoom
        parts.append(f'<image x="{x:.1f}" y="{y:.1f}" width="{across:.1f}" height="{down:.1f}" href="{backdrop}"/>')
    for members, colour in layers:
        members = members[~np.isnan(bounds[members, 0])]
        if len(members) and len(rows) <= _MOST_OUTLINES and size >= _DOT:
            parts.append(_outlines(shapely.transform(store.repaired(members), placed), colour))
        elif len(members):
            parts.append(_dots(placed((bounds[members, :2] + bounds[members, 2:]) / 2), colour))
    width, height = (high - low) * zoom
    frame = f'role="img" aria-label="Map" viewBox="0 0 {width:.0f} {height:.0f}" width="{width:.0f}"'
    return f"<svg {frame}>{''.join(parts)}</svg>"


def _outlines(shapes: Shapes, colour: Colour) -> str:
    rings = (ring for own in rings_of(shapes) for ring in own)
    path = "".join("M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in ring.tolist()) + "z" for ring in rings)
    return f'<path d="{path}" fill="rgb{colour}" fill-opacity=".45" stroke="rgb{colour}" stroke-width="1.5"/>'


def _dots(points: Floats, colour: Colour) -> str:
    cells = np.unique((points // _DOT) @ (1, 1j)) * _DOT
    path = "".join(f"M{cell.real:.0f} {cell.imag:.0f}h0" for cell in cells.tolist())
    return f'<path d="{path}" stroke="rgb{colour}" stroke-width="{_DOT + 1}" stroke-linecap="round"/>'


def _backdrop(origin: Origin | None, image: str | None) -> tuple[Any, Grid | None]:
    """The totals do not depend on the imagery, so a report does without any that is gone or is of several places."""
    with suppress(OverlensError):
        if origin and len(places := _places(origin, image)) == 1:
            gsd = places[0][0].gsd or 1
            grid = plan_shared_grid(places[0], Scale(gsd, gsd, gsd))
            jpeg = encode_picture(Picture(places[0], grid, _PICTURE_PX).pixels, ".jpg")
            return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}", grid
    return None, None


def _places(origin: Origin, image: str | None) -> list[list[Mosaic]]:
    strips = open_strips(find_rasters(origin.scenes), origin.bands, origin.gsd)
    shown = [s for s in strips if s.mosaic.placed or image in (None, s.mosaic.sources[0].name)]
    return [pairing.mosaics for pairing in pair_strips([], shown)] if shown else []
