"""Look up a raster of values, such as classes or elevations, under the centres of a grid's pixels."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from overlens.arrays import Floats, Pixels
from overlens.imagery.grid import Grid, Window
from overlens.imagery.ground import reproject_points
from overlens.imagery.source import Source

_MAX_STORED_PX, _MAX_GRID_PX = 4_000_000, 250_000
_MIN_ROWS = 32
_LATTICE_PX = 32


class Patch(NamedTuple):
    """A part of a grid's window that is small enough to look up at once."""

    part: Window
    stored: Window  # of the file: all that the part needs, with a pixel to spare
    x: Floats  # each pixel's centre in the file's pixels; these two broadcast to the part's shape
    y: Floats


def patches(source: Source, grid: Grid, window: Window) -> Iterator[Patch]:
    """Cut a window into patches, leaving out those that miss the file."""
    if not window.area:
        return
    rows, cols = window.shape
    if window.area <= _MAX_GRID_PX:
        x, y = pixel_centres(grid, window, source)
        needed = Window(*map(math.floor, (x.min(), y.min())), *map(math.ceil, (x.max(), y.max())))
        stored = needed.grown(1).clipped(Window(0, 0, source.width, source.height))
        if stored.area <= _MAX_STORED_PX:
            yield from [Patch(window, stored, x, y)] if stored.area else []
            return
    # Whole rows where possible, as many files decode only from the top down.
    if rows > min(cols, _MIN_ROWS):
        halves = window._replace(bottom=window.top + rows // 2), window._replace(top=window.top + rows // 2)
    else:
        halves = window._replace(right=window.left + cols // 2), window._replace(left=window.left + cols // 2)
    for half in halves:
        yield from patches(source, grid, half)


def nearest(values: Pixels, covering: Window, x: Floats, y: Floats, outside: float) -> Pixels:
    """Return the value of the pixel that holds each point."""
    rows, cols = covering.shape
    # A point on a border must fall on the same side whatever the rounding.
    col = (np.floor(x + 1e-6) - covering.left + 1).clip(0, cols + 1).astype(np.intp)
    row = (np.floor(y + 1e-6) - covering.top + 1).clip(0, rows + 1).astype(np.intp)
    return np.asarray(np.pad(values, 1, constant_values=outside).take(row * (cols + 2) + col))


def bilinear(values: Floats, covering: Window, x: Floats, y: Floats) -> Floats:
    """Interpolate between pixel centres. Next to a NaN or the edge, take the nearest pixel."""
    padded = np.pad(values, 1, constant_values=np.nan)
    cols = covering.shape[1]
    across, col = np.modf((x + 0.5).clip(covering.left, covering.right + 0.999))
    down, row = np.modf((y + 0.5).clip(covering.top, covering.bottom + 0.999))
    first = (row - covering.top).astype(np.intp) * (cols + 2) + (col - covering.left).astype(np.intp)
    a, b, c, d = (padded.take(first + step) for step in (0, 1, cols + 2, cols + 3))
    upper, lower = a + (b - a) * across.astype(np.float32), c + (d - c) * across.astype(np.float32)
    found: Floats = upper + (lower - upper) * down.astype(np.float32)
    missing = np.isnan(found)
    return np.where(missing, nearest(values, covering, x, y, np.nan), found) if missing.any() else found


def pixel_centres(grid: Grid, window: Window, source: Source | Grid) -> tuple[Floats, Floats]:
    """Return x and y, in `source`, of a window's pixels: one row and one column if the two are parallel.

    A pixel gets the very same numbers in any window.
    """
    cols, rows = np.arange(window.left, window.right)[None] + 0.5, np.arange(window.top, window.bottom)[:, None] + 0.5
    if grid.crs == source.crs or not (grid.crs and source.crs):
        t = ~source.transform @ grid.transform
        return cols * t.a + (rows * t.b if t.b else 0) + t.c, rows * t.e + (cols * t.d if t.d else 0) + t.f
    # Projecting every pixel is slow. A lattice that is fixed on the grid gives each the same answer in any window.
    left, top, right, bottom = window.aligned(_LATTICE_PX)
    knots = np.meshgrid(np.arange(left, right + 1, _LATTICE_PX), np.arange(top, bottom + 1, _LATTICE_PX))
    on_map = np.column_stack(grid.transform @ tuple(axis.ravel() for axis in knots))
    there = np.nan_to_num(~source.transform @ tuple(reproject_points(on_map, grid.crs, source.crs).T), nan=-9)
    across, col = np.modf((cols[0] - left) / _LATTICE_PX)
    down, row = np.modf((rows[:, 0] - top) / _LATTICE_PX)
    lattice = there.reshape(2, *knots[0].shape)
    lines = lattice[..., col.astype(int)] + np.diff(lattice, axis=2)[..., col.astype(int)] * across
    x, y = lines[:, row.astype(int)] + np.diff(lines, axis=1)[:, row.astype(int)] * down[:, None]
    return x, y
