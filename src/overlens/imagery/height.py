"""Read a DSM on a grid: as elevation, or as the band of height above the local ground."""

import threading
from collections.abc import Callable
from functools import lru_cache
from itertools import product

import numpy as np

from overlens.arrays import Floats, Pixels
from overlens.imagery.decoding import is_measurement, stored_window
from overlens.imagery.dsm import Dsm
from overlens.imagery.grid import Grid, Window
from overlens.imagery.handles import Handles
from overlens.imagery.layers import pixels_per_grid_pixel
from overlens.imagery.sampling import Patch, bilinear, patches
from overlens.imagery.terrain import CELL_M, bare_ground

TALLEST_M = 100
_CODES_PER_LOG = np.float32(254 / np.log1p(TALLEST_M))
_BLOCK_CELLS, _TILE_CELLS = 128, 256  # cells are read in blocks; ground is found in tiles, with a block around each
_RIM = 2  # cells around the DSM where the ground runs on, to interpolate up to its edge


def encode_height(metres: Floats) -> Pixels:
    """Return 0 for NaN, 1 on the ground and 255 at 100 m, in steps that grow from 2 cm.

    >>> encode_height(np.array([np.nan, -1, 0, 1.5, 10, 100, 300])).tolist()
    [0, 1, 1, 51, 133, 255, 255]
    """
    return np.asarray(np.nan_to_num(np.log1p(metres.clip(0, TALLEST_M)) * _CODES_PER_LOG + 1.5), dtype=np.uint8)


class Surface:
    """A DSM on a grid, for any number of threads.

    The ground is found in tiles that are fixed on the DSM, so it does not depend on the window that is read.
    """

    def __init__(self, dsm: Dsm, grid: Grid, handles: Handles) -> None:
        self._dsm, self._grid, self._handles = dsm, grid, handles
        size = np.array([dsm.source.width, dsm.source.height])
        pixel_m = grid.gsd / np.array(pixels_per_grid_pixel(grid, dsm.source))
        step = (CELL_M / pixel_m).round().clip(1, size).astype(int)
        self._step: list[int] = step.tolist()  # columns and rows in a cell
        self._cell_m = max(float((step * pixel_m).mean()), CELL_M / 2)
        self._cells = Window(_RIM, _RIM, *(size // step + _RIM).tolist())
        self._block, self._tile = lru_cache(64)(self._read_block), lru_cache(64)(self._find_ground)
        self._finding = threading.Lock()

    def elevation(self, window: Window) -> Floats:
        """Return float32 metres at the centres of a window's pixels, and NaN where the DSM has no data."""
        return self._sample(window, self._top)

    def height(self, window: Window) -> Pixels:
        return encode_height(self._sample(window, lambda patch: self._top(patch) - self._ground(patch)))

    def _sample(self, window: Window, metres: Callable[[Patch], Floats]) -> Floats:
        found = np.full(window.shape, np.nan, dtype=np.float32)
        for patch in patches(self._dsm.source, self._grid, window):
            found[patch.part.within(window)] = metres(patch)
        return found

    def _top(self, patch: Patch) -> Floats:
        return bilinear(self._read(patch.stored, 1, 1), patch.stored, patch.x, patch.y)

    def _ground(self, patch: Patch) -> Floats:
        (across, down), (left, top, right, bottom) = self._step, patch.stored
        cells = Window(left // across, top // down, right // across + 2 * _RIM, bottom // down + 2 * _RIM)
        with self._finding:
            ground = _assemble(self._tile, _TILE_CELLS, cells)
        # A cell's value is that of one pixel, the one at or just after its middle.
        x, y = ((at - step // 2 - 0.5) / step + 0.5 + _RIM for at, step in ((patch.x, across), (patch.y, down)))
        return bilinear(ground, cells, x, y)

    def _find_ground(self, tile: Window) -> Floats:
        ground = np.full(tile.shape, np.nan, dtype=np.float32)
        seen = tile.grown(_BLOCK_CELLS).clipped(self._cells.grown(_RIM))
        if (shared := tile.clipped(seen)).area:
            surface = _assemble(self._block, _BLOCK_CELLS, seen)
            ground[shared.within(tile)] = bare_ground(surface, self._cell_m)[shared.within(seen)]
        return ground

    def _read_block(self, block: Window) -> Floats:
        surface = np.full(block.shape, np.nan, dtype=np.float32)
        if (shared := block.clipped(self._cells)).area:
            surface[shared.within(block)] = self._read(Window(*(edge - _RIM for edge in shared)), *self._step)
        return surface

    def _read(self, window: Window, across: int, down: int) -> Floats:
        """Return metres in a window of cells, each of this many columns and rows."""
        source = self._dsm.source
        pixels = Window(window.left * across, window.top * down, window.right * across, window.bottom * down)
        how = {"window": stored_window(source, pixels), "out_shape": window.shape, "out_dtype": "float32"}
        values = self._handles.use(source, pixels, lambda dataset: dataset.read(1, masked=True, **how))
        known = ~np.ma.getmaskarray(values) & is_measurement(values.data)
        return np.asarray(np.where(known, values.data, np.nan) * self._dsm.scale + self._dsm.offset, dtype=np.float32)


def _assemble(square: Callable[[Window], Floats], side: int, window: Window) -> Floats:
    """Put a window together from the fixed squares that it touches."""
    whole = np.empty(window.shape, dtype=np.float32)
    left, top, right, bottom = window.aligned(side)
    for row, col in product(range(top, bottom, side), range(left, right, side)):
        place = Window(col, row, col + side, row + side)
        shared = place.clipped(window)
        whole[shared.within(window)] = square(place)[shared.within(place)]
    return whole
