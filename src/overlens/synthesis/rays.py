"""Follow parallel rays over a square field of heights. Heights are in cells, and bearings in degrees from north.

The field is turned so that the rays run down its columns. What each ray meets is then a running maximum,
whose cost does not grow with the heights.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from overlens.arrays import Floats, Ids
from overlens.imagery.look import Look

_LEAST_WALL = 3  # cells; a smaller step is a roof's slope


class Hits(NamedTuple):
    cells: Ids  # the flat index of the cell that each pixel shows
    up_wall: Floats  # how high on that cell's side, or NaN for its top


class _Turn:
    """A frame in which a bearing points down the columns."""

    def __init__(self, side: int, bearing: float) -> None:
        self._side = side
        self.size = math.ceil(side * (abs(math.sin(math.radians(bearing))) + abs(math.cos(math.radians(bearing))))) + 4
        self.rows = np.arange(self.size, dtype=np.float32)[:, None]
        self._matrix = cv2.getRotationMatrix2D(((side - 1) / 2,) * 2, bearing + 180, 1)
        self._matrix[:, 2] += (self.size - side) // 2

    def into(self, field: Floats, border: int = cv2.BORDER_CONSTANT) -> Floats:
        return cv2.warpAffine(field, self._matrix, (self.size,) * 2, flags=cv2.INTER_NEAREST, borderMode=border)

    def back(self, field: Floats) -> Floats:
        return cv2.warpAffine(field, self._matrix, (self._side,) * 2, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)


def shadow_heights(heights: Floats, sun_azimuth: float, sun_elevation: float) -> Floats:
    """Return the height up to which each cell is in shadow. Where that is its own, its top is lit."""
    turn = _Turn(len(heights), sun_azimuth + 180)
    fall = turn.rows * math.tan(math.radians(sun_elevation))
    return turn.back(np.maximum.accumulate(turn.into(heights) + fall) - fall)


def trace(heights: Floats, look: Look) -> Hits:
    """Return what each pixel shows, in an image where the ground keeps its place."""
    turn, slant = _Turn(len(heights), look.azimuth), max(math.tan(math.radians(look.angle)), 1e-6)
    cells = turn.into(np.arange(heights.size, dtype=np.float32).reshape(heights.shape), cv2.BORDER_REPLICATE)
    tops = turn.into(heights)
    reach = np.maximum.accumulate((turn.rows + tops * slant + 1.5).astype(np.int32)).clip(max=turn.size)
    # Each cell fills the rows between the reach of all those in front of it and its own.
    filled = np.diff(reach, axis=0, prepend=np.int32(0))
    rows = np.repeat(np.tile(np.arange(turn.size, dtype=np.int32), turn.size), filled.T.ravel())
    rows = turn.back(rows.reshape(tops.shape).T.astype(np.float32))
    own_row, column = (turn.back(np.broadcast_to(axis, tops.shape).copy()) for axis in (turn.rows, turn.rows.T))
    met = rows.astype(np.int32) * turn.size + column.astype(np.int32)
    top, in_front, height = tops.take(met), tops.take(met - turn.size), (own_row - rows) / slant
    wall = (top - in_front > _LEAST_WALL) & (height >= in_front)
    return Hits(cells.take(met).astype(np.int32), np.where(wall, np.minimum(height, top), np.float32("nan")))
