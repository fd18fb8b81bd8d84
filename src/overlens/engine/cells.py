"""Group shapes by the cell of a grid that they lie in, so that each cell is read once for all of its shapes."""

import numpy as np

from overlens.arrays import Floats, Ids
from overlens.imagery.grid import Grid, Window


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
