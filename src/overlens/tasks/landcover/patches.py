"""Carry one block's logits from the network's grid to the pixels of a sheet."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import rasterio.features
from affine import Affine

from overlens.arrays import Floats, Ids, Mask
from overlens.engine.blocks import View
from overlens.engine.readers import Readers
from overlens.imagery.grid import Grid, Window
from overlens.imagery.sampling import pixel_centres
from overlens.models.card import NO_DATA
from overlens.tasks.landcover.logits import Quads, look_up, row_batches
from overlens.tasks.landcover.sheets import Sheet

EDGE_PX = 2  # this near the edge of the valid pixels, the network's grid is too coarse to say where it runs
_AT_EDGE, _VALID = 1, 2


@dataclass(frozen=True)
class Patch:
    """A window of a sheet. Pixels are `NO_DATA` if they are not valid, not wanted, or left to another patch."""

    sheet: Sheet
    window: Window
    ids: Ids
    confidence: Ids | None  # per cent


class Painter:
    """One block's result. If `overlapping`, a pixel that is valid in the block may be so only in another sheet."""

    def __init__(self, view: View, grid: Grid, logits: Floats, readers: Readers, *, overlapping: bool) -> None:
        self._view, self._grid, self._readers = view, grid, readers
        self._quads = Quads(logits)
        self._cell_px = view.window.shape[0] // logits.shape[1]
        self._inside = view.window.clipped(grid.window)
        valid = np.ascontiguousarray(view.image.valid[self._inside.within(view.window)]).view(np.uint8)
        square = np.ones((2 * EDGE_PX + 1,) * 2, dtype=np.uint8)
        self._states = cv2.dilate(valid, square) + (0 if overlapping else cv2.erode(valid, square))

    def paint(self, sheet: Sheet, area: Any, with_confidence: bool) -> Patch | None:
        """Return the sheet's pixels whose centres are in the block and in `area`; None if none is valid."""
        if not (window := self._window(sheet)).area:
            return None
        ids, states = np.empty(window.shape, dtype=np.uint8), np.empty(window.shape, dtype=np.uint8)
        confidence = np.empty_like(ids) if with_confidence else None
        seen, inside = self._view.window, self._inside
        for rows in row_batches(window.shape):
            xs, ys = self._centres(sheet, window._replace(top=window.top + rows.start, bottom=window.top + rows.stop))
            cells = (xs - seen.left) / self._cell_px, (ys - seen.top) / self._cell_px
            ids[rows] = self._quads.ids(*cells)
            if confidence is not None:
                confidence[rows] = self._quads.confidence(*cells)
            height, width = inside.shape
            pixels = (xs - inside.left).clip(0, width - 1), (ys - inside.top).clip(0, height - 1)
            states[rows] = look_up(self._states, *(axis.astype(np.intp) for axis in pixels))
            for owned in self._owned(xs, ys):
                if not owned.all():
                    states[rows] *= owned
        if area is not None:
            states *= _burn(sheet.grid.to_pixels(area, self._grid.crs), window)
        if not (valid := self._valid(states, sheet, window)).all():
            if not valid.any():
                return None
            for raster in (ids, confidence):
                if raster is not None:
                    np.putmask(raster, ~valid, NO_DATA)
        return Patch(sheet, window, ids, confidence)

    def _window(self, sheet: Sheet) -> Window:
        """Return the sheet's window over the block: exactly that, if their grids are parallel."""
        window = sheet.under(self._view.core, self._grid)
        if not window.area or not sheet.parallel_to(self._grid):
            return window
        cols, rows = (np.flatnonzero(owned).tolist() for owned in self._owned(*self._centres(sheet, window)))
        if not (cols and rows):
            return Window(0, 0, 0, 0)
        left, top = window[:2]
        return Window(left + cols[0], top + rows[0], left + cols[-1] + 1, top + rows[-1] + 1)

    def _centres(self, sheet: Sheet, window: Window) -> tuple[Floats, Floats]:
        xs, ys = pixel_centres(sheet.grid, window, self._grid)
        rows, cols = self._grid.window.shape
        return xs.clip(0, cols - 1e-6), ys.clip(0, rows - 1e-6)  # the grid may end a hair short of the sheet

    def _owned(self, xs: Floats, ys: Floats) -> tuple[Mask, Mask]:
        core = self._view.core
        return (xs >= core.left) & (xs < core.right), (ys >= core.top) & (ys < core.bottom)

    def _valid(self, states: Ids, sheet: Sheet, window: Window) -> Mask:
        """Settle the pixels at the edge by reading the sheet's own files there."""
        valid: Mask = states == _VALID
        x, y, width, height = cv2.boundingRect((states == _AT_EDGE).view(np.uint8))
        edge = Window(window.left + x, window.top + y, window.left + x + width, window.top + y + height)
        if edge.area and (image := self._readers.read(sheet.mosaic, sheet.grid, edge)):
            valid[edge.within(window)] |= image.valid & (states[edge.within(window)] == _AT_EDGE)
        return valid


def _burn(shape: Any, window: Window) -> Ids:
    """Return 1 for the window's pixels whose centres are in a shape, and 0 for the others."""
    if not shape.intersects(window.box):
        return np.zeros(window.shape, dtype=np.uint8)
    corner = Affine.translation(window.left, window.top)
    return np.asarray(rasterio.features.rasterize([shape], window.shape, transform=corner, dtype="uint8"))
