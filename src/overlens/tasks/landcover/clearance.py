"""Rate the ground in square cells. A cell is as bad as the worst pixel that it touches."""

import math
from contextlib import closing
from dataclasses import dataclass

import cv2
import numpy as np
from affine import Affine

from overlens.arrays import Floats, Ids, Mask
from overlens.imagery.grid import Grid, Window
from overlens.imagery.handles import Handles
from overlens.imagery.height import Surface, encode_height
from overlens.imagery.mosaic import Mosaic
from overlens.models.card import NO_DATA
from overlens.progress import Progress
from overlens.tasks.landcover.cover import Cover
from overlens.tasks.landcover.rasters import Journal
from overlens.tasks.landcover.suitability import BLOCKED

_CELLS_IN_RADIUS, _FINEST_CELL_M = 16, 0.05
_READ_SIDE_PX = 2048
_SLOPE_REACH_M = 0.5  # to either side: over a shorter base, a DSM's noise reads as slope
_RAISED_M = 2  # a level surface this far above the ground is a roof, whatever it looks like


@dataclass(frozen=True)
class Limits:
    radius: float  # metres
    min_confidence: float
    max_slope: float  # degrees


def plan_cells(mosaic: Mosaic, radius: float) -> Grid:
    """Return a grid along the raster's own axes. Its `gsd` never overstates the distance between cells."""
    source, unit = mosaic.sources[0], mosaic.unit_metres
    assert unit
    sides = source.pixel_metres(unit)
    cell = min(sides) * max(1, round(max(radius / _CELLS_IN_RADIUS, _FINEST_CELL_M) / min(sides)))
    steps = (cell / side for side in sides)
    across, down = (math.ceil(step - 1e-6) if math.ceil(step - 1e-6) < 1.01 * step else step for step in steps)
    # The axes of a rotated grid in degrees are not at right angles on the ground.
    t = source.transform
    skew = abs(t.a * t.b * unit[0] ** 2 + t.d * t.e * unit[1] ** 2) / math.prod(sides)
    size = (source.width / across, source.height / down)
    return Grid(t @ Affine.scale(across, down), size, cell * math.sqrt(1 - skew), source.crs)


def rate_cells(cover: Cover, ratings: Ids, cells: Grid, limits: Limits, journal: Journal, progress: Progress) -> None:
    """Write each cell's rating to the journal."""
    step = np.divide(cover.ids.shape[::-1], cells.size)
    blocks = squares(cells, max(1, int(_READ_SIDE_PX / max(*step, 2))))
    percent = np.arange(256)
    doubt = np.where((percent < round(100 * limits.min_confidence, 6)) | (percent == NO_DATA), BLOCKED, 0).astype(
        np.uint8
    )
    with closing(Handles()) as handles:
        surface = cover.mosaic.dsm and Surface(cover.mosaic.dsm, cells, handles)
        for done, block in enumerate(blocks):
            progress("Finding clear ground", done, len(blocks))
            xs, ys = np.arange(block.left, block.right + 1) * step[0], np.arange(block.top, block.bottom + 1) * step[1]
            xs, ys = xs.round(6), ys.round(6)
            window = Window(int(xs[0]), int(ys[0]), math.ceil(xs[-1]), math.ceil(ys[-1]))
            ids, confidence = cover.read(window)
            rated = cv2.LUT(ids, ratings)
            if confidence is not None:
                rated = np.maximum(rated, cv2.LUT(confidence, doubt))
            rated = _worst(_worst(rated, ys - window.top, 0), xs - window.left, 1)
            if surface and not rated.all():
                rated[(rated < BLOCKED) & ~_level(surface, block, cells.gsd, limits)] = BLOCKED
            journal.write(block, rated)


def squares(grid: Grid, side: int) -> list[Window]:
    rows, cols = grid.window.shape
    corners = ((left, top) for top in range(0, rows, side) for left in range(0, cols, side))
    return [Window(left, top, left + side, top + side).clipped(grid.window) for left, top in corners]


def _worst(values: Ids, edges: Floats, axis: int) -> Ids:
    """Return the maximum between each two edges, counting the pixels that an edge cuts on both sides.

    >>> _worst(np.array([0, 0, 1, 0, 0, 0, 2]), np.array([0, 2.5, 5, 7]), 0).tolist()
    [1, 1, 2]
    """
    firsts, lasts = edges[:-1].astype(int), np.ceil(edges[1:]).astype(int) - 1
    worst: Ids = values.take(lasts, axis)
    for offset in range((lasts - firsts).max()):
        np.maximum(worst, values.take(np.minimum(firsts + offset, lasts), axis), out=worst)
    return worst


def _level(surface: Surface, block: Window, cell_m: float, limits: Limits) -> Mask:
    """Return where the DSM is known, on the ground and not too steep."""
    reach = max(1, round(min(_SLOPE_REACH_M, limits.radius) / cell_m))
    metres = surface.elevation(block.grown(reach))
    inner, before, after = slice(reach, -reach), slice(-2 * reach), slice(2 * reach, None)
    rise = np.hypot(metres[inner, after] - metres[inner, before], metres[after, inner] - metres[before, inner])
    gentle = rise <= 2 * reach * cell_m * math.tan(math.radians(limits.max_slope))
    height = surface.height(block)
    return np.asarray(gentle & (height > 0) & (height < encode_height(np.array(_RAISED_M))))
