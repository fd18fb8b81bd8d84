"""Group shapes by the cell of a grid that they lie in, so that each cell is read once for all of its shapes."""

import threading
from collections import OrderedDict
from typing import Self

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.imagery.grid import Grid, Window
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Image, Reader

_MAX_OPEN_READERS = 12


def group_by_cell(centres: Floats, grid: Grid, side: int) -> list[tuple[Window, Ids]]:
    """Return the cells that hold any of these (n, 2) grid points, row by row, each with its points' positions.

    Points outside the grid go to the nearest cell.
    """
    cols, rows = (centres.clip(0, np.array(grid.window[2:]) - 1) // side).astype(int).T
    order = np.lexsort((cols, rows))
    starts = np.flatnonzero(np.diff(cols[order]) | np.diff(rows[order])) + 1
    groups = np.split(order, starts) if len(order) else []
    corners = ((int(cols[group[0]]) * side, int(rows[group[0]]) * side) for group in groups)
    return [(Window(x, y, x + side, y + side), group) for (x, y), group in zip(corners, groups, strict=True)]


class Readers:
    """Read many mosaics from any number of threads, with the files of only the latest few open."""

    def __init__(self) -> None:
        self._readers: dict[tuple[Mosaic, Grid], Reader] = {}
        self._recent: OrderedDict[Reader, None] = OrderedDict()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for reader in self._readers.values():
            reader.close()

    def read(self, mosaic: Mosaic, grid: Grid, window: Window) -> Image | None:
        with self._lock:
            if (reader := self._readers.get((mosaic, grid))) is None:
                reader = self._readers[mosaic, grid] = Reader(mosaic, grid)
            self._recent[reader] = None
            self._recent.move_to_end(reader)
            if len(self._recent) > _MAX_OPEN_READERS:
                self._recent.popitem(last=False)[0].close()
        return reader.read(window)
