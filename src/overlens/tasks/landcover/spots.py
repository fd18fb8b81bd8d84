"""Choose landing spots among rated cells: circles that are wholly clear, as far from any hazard as can be."""

import math
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from overlens.arrays import Floats, Mask
from overlens.imagery.grid import Grid, Window
from overlens.progress import Progress
from overlens.tasks.landcover.canvas import Canvas
from overlens.tasks.landcover.clearance import squares
from overlens.tasks.landcover.suitability import CLEAR, HAZARD

_BLOCK_CELLS = 2048
_LEAST_REACH_M, _REACH_RADII = 50, 20


class Spot(NamedTuple):
    hazard_m: float  # from the centre to the nearest hazard
    clear_m: float  # and to the nearest ground that is not clear
    col: int
    row: int


def reach_m(radius: float) -> float:
    """Return the distance up to which hazards are looked for."""
    return max(_LEAST_REACH_M, _REACH_RADII * radius)


def find_spots(ratings: Canvas, cells: Grid, radius: float, count: int, progress: Progress) -> list[Spot]:
    """Return up to `count` spots that do not overlap, best first. Clear ground around them breaks ties."""
    blocks = squares(cells, _BLOCK_CELLS)
    found: list[Spot] = []
    for done, block in enumerate(blocks):
        progress("Ranking spots", done, len(blocks))
        found += _best_in(block, ratings, cells, radius, count)
    found.sort(key=lambda spot: spot[:2], reverse=True)

    # Spots of different blocks can overlap.
    centres = shapely.points(np.reshape([spot[2:] for spot in found], (-1, 2)))
    index, free, spots = shapely.STRtree(centres), np.ones(len(found), dtype=bool), list[Spot]()
    for i, spot in enumerate(found):
        if free[i] and len(spots) < count:
            spots.append(spot)
            free[index.query(centres[i], "dwithin", distance=2 * radius / cells.gsd)] = False
    return spots


def _best_in(block: Window, ratings: Canvas, cells: Grid, radius: float, count: int) -> list[Spot]:
    reach = reach_m(radius)
    # One cell past the grid is not clear, which keeps spots inside it.
    window = block.grown(math.ceil(reach / cells.gsd) + 1).clipped(cells.window.grown(1))
    rated = ratings.read(window)

    def metres_to(marked: Mask) -> Floats:
        centres = cv2.distanceTransform((~marked).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        return ((centres[block.within(window)] - math.sqrt(0.5)) * cells.gsd).clip(max=reach)  # to the cell's corner

    clear = metres_to(rated != CLEAR)
    if clear.max() < radius:
        return []
    hazard = metres_to(rated == HAZARD)
    # As float32, both are ordered like their bits, so one integer can rank by the first and then the second.
    merit = (hazard.view(np.int32).astype(np.int64) << 32 | clear.view(np.int32)) * (clear >= radius)
    best_in_row, apart = merit.max(axis=1), 2 * radius / cells.gsd
    spots = list[Spot]()
    while len(spots) < count and best_in_row.any():
        row = int(best_in_row.argmax())
        col = int(merit[row].argmax())
        spots.append(Spot(float(hazard[row, col]), float(clear[row, col]), block.left + col, block.top + row))
        near = Window(col, row, col + 1, row + 1).grown(int(apart)).clipped(Window(0, 0, *merit.shape[::-1]))
        rows, cols = slice(near.top, near.bottom), slice(near.left, near.right)
        ys, xs = np.ogrid[rows, cols]
        merit[rows, cols] *= np.hypot(xs - col, ys - row) > apart
        best_in_row[rows] = merit[rows].max(axis=1)
    return spots
