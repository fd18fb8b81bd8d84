"""Rate the ground in square cells. A cell is as bad as the worst pixel that it touches."""

import math
from contextlib import closing
from dataclasses import dataclass

import cv2
import numpy as np
from affine import Affine

from overlens.arrays import Floats, Ids
from overlens.errors import ImageryError
from overlens.imagery.dsm import Dsm
from overlens.imagery.grid import Grid, Window
from overlens.imagery.handles import Handles
from overlens.imagery.height import Surface, encode_height
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.sampling import patches, pixel_centres
from overlens.models.card import NO_DATA
from overlens.progress import Progress
from overlens.tasks.landcover.canvas import Canvas
from overlens.tasks.landcover.cover import Cover
from overlens.tasks.landcover.suitability import BLOCKED, CLEAR, HAZARD

_CELLS_IN_RADIUS, _FINEST_CELL_M = 16, 0.05
_READ_SIDE_PX = 2048
_SLOPE_REACH_M = 0.5  # to either side: over a shorter base, a DSM's noise reads as slope
_RAISED_M = 2  # anything this far above the ground is a hazard, whatever it looks like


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
    if round(max(sides), 6) > radius / 2:
        raise ImageryError(
            f"{source.path} has pixels of {max(sides):.3g} m, too coarse to show that a circle of radius {radius:g} m "
            "is clear. Map finer imagery, or give a --radius of at least two pixels."
        )
    cell = min(sides) * max(1, round(max(radius / _CELLS_IN_RADIUS, _FINEST_CELL_M) / min(sides)))
    steps = (cell / side for side in sides)
    across, down = (math.ceil(step - 1e-6) if math.ceil(step - 1e-6) < 1.01 * step else step for step in steps)
    # The axes of a rotated grid in degrees are not at right angles on the ground.
    t = source.transform
    skew = abs(t.a * t.b * unit[0] ** 2 + t.d * t.e * unit[1] ** 2) / math.prod(sides)
    size = (source.width / across, source.height / down)
    return Grid(t @ Affine.scale(across, down), size, cell * math.sqrt(1 - skew), source.crs)


def rate_cells(cover: Cover, ratings: Ids, cells: Grid, limits: Limits, canvas: Canvas, progress: Progress) -> None:
    """Write each cell's rating to the canvas."""
    step = np.divide(cover.ids.shape[::-1], cells.size)
    blocks = squares(cells, max(1, int(_READ_SIDE_PX / max(*step, 2))))
    percent = np.arange(256)
    doubt = np.where((percent < round(100 * limits.min_confidence, 6)) | (percent == NO_DATA), BLOCKED, 0).astype(
        np.uint8
    )
    with closing(Handles()) as handles:
        relief = cover.mosaic.dsm and _Relief(cover.mosaic.dsm, cells, limits, handles)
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
            if relief:
                rated = np.maximum(rated, relief.rate(block))
            canvas.write(block, rated)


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


class _Relief:
    """Rates a DSM in its own pixels, since a pole can stand between the centres of two cells."""

    def __init__(self, dsm: Dsm, cells: Grid, limits: Limits, handles: Handles) -> None:
        self._source, self._cells, self._limits = dsm.source, cells, limits
        centres = np.array(np.broadcast_arrays(*pixel_centres(cells, Window(0, 0, 2, 2), dsm.source)))
        steps = centres[:, [0, 1], [1, 0]] - centres[:, 0, :1]  # the DSM's x and y, for one cell across and one down
        self._half_cell = np.abs(steps).sum(axis=1) / 2 - 1e-6  # less a hair, so a shared edge does not count
        self._pixel_m = cells.gsd * np.linalg.norm(np.linalg.inv(steps), axis=0)
        size, gsd = (dsm.source.width, dsm.source.height), math.sqrt(self._pixel_m.prod())
        self._surface = Surface(dsm, Grid(dsm.source.transform, size, gsd, dsm.source.crs), handles)

    def rate(self, block: Window) -> Ids:
        """Return the worst rating among the pixels that each cell touches."""
        rated = np.full(block.shape, BLOCKED, dtype=np.uint8)
        for part, stored, x, y in patches(self._source, self._cells, block):
            window = stored.grown(math.ceil(self._half_cell.max()))
            pixels = self._rate_pixels(window)
            left, right = _span(x - window.left, self._half_cell[0], window.shape[1])
            top, bottom = _span(y - window.top, self._half_cell[1], window.shape[0])
            worst = rated[part.within(block)]
            worst[:] = CLEAR
            for rating in (BLOCKED, HAZARD):
                sums = cv2.integral((pixels == rating).view(np.uint8))
                worst[sums[bottom, right] - sums[bottom, left] > sums[top, right] - sums[top, left]] = rating
        return rated

    def _rate_pixels(self, window: Window) -> Ids:
        reach = (min(_SLOPE_REACH_M, self._limits.radius) / self._pixel_m).round().clip(1).astype(int)
        around = window.grown(int(reach.max()))
        metres, inner = self._surface.elevation(around), window.within(around)
        slopes = (
            (np.roll(metres, step, axis)[inner] - np.roll(metres, -step, axis)[inner]) / (2 * step * side)
            for axis, step, side in zip((1, 0), reach.tolist(), self._pixel_m.tolist(), strict=True)
        )
        gentle = np.hypot(*slopes) <= math.tan(math.radians(self._limits.max_slope))
        height = self._surface.height(window)
        return np.select(
            [height >= encode_height(np.array(_RAISED_M)), gentle & (height > 0)], [HAZARD, CLEAR], BLOCKED
        )


def _span(centres: Floats, half: float, size: int) -> tuple[Ids, Ids]:
    """Return the first pixel that each cell touches and the one after its last. Past the rim, the rim stands in."""
    return np.floor(centres - half).clip(0, size - 1).astype(int), np.ceil(centres + half).clip(1, size).astype(int)
