"""Join the pieces of objects that cross the borders of blocks."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import shapely

from overlens.arrays import Floats, Ids
from overlens.groups import connected_groups
from overlens.imagery.grid import Window

# One pixel's side on a border: the axis crossed, the border's position on it, and the place along the border.
Crossing: TypeAlias = tuple[int, int, int]


@dataclass(frozen=True, eq=False)
class Piece:
    """An object, or the part of one that lies in a block."""

    outline: Any  # along the sides of pixels, in grid coordinates
    means: Floats  # of whatever the task measures at each pixel
    crossings: frozenset[Crossing] = frozenset()
    rim: Floats = field(default_factory=lambda: np.empty((0, 2)))  # rows of whatever it measures along the outline


def find_crossings(ids: Ids, window: Window, core: Window) -> dict[int, set[Crossing]]:
    """For each object in `ids`, a raster of `window`, find where it runs out of `core` and carries on."""
    crossings = defaultdict(set)
    rows, cols = core.within(window)
    for axis, raster, across, along, origin in (
        (0, ids, rows, cols, (window.top, window.left)),
        (1, ids.T, cols, rows, (window.left, window.top)),
    ):
        for border in (across.start, across.stop):
            if 0 < border < len(raster):
                before, after = raster[border - 1, along], raster[border, along]
                for i in np.flatnonzero((before == after) & (before > 0)).tolist():
                    crossings[int(before[i])].add((axis, origin[0] + border, origin[1] + along.start + i))
    return crossings


class Joiner:
    """Holds pieces until every block they could reach is done. Blocks must come row by row."""

    def __init__(self) -> None:
        self._waiting: list[Piece] = []

    def add(self, pieces: list[Piece]) -> None:
        self._waiting += pieces

    @property
    def waiting_bounds(self) -> Floats:
        return np.asarray(shapely.bounds([piece.outline for piece in self._waiting]))

    def release(self, above: float = np.inf) -> list[Piece]:
        """Return the objects that are whole, given that all blocks above this row are done."""
        first_at: dict[Crossing, int] = {}
        pairs = {(i, first_at.setdefault(at, i)) for i, piece in enumerate(self._waiting) for at in piece.crossings}
        objects = [_merge([self._waiting[i] for i in group]) for group in connected_groups(len(self._waiting), pairs)]
        self._waiting = [piece for piece in objects if piece.outline.bounds[3] >= above]
        return [piece for piece in objects if piece.outline.bounds[3] < above]


def _merge(pieces: list[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    outlines = [piece.outline for piece in pieces]
    means = np.average([piece.means for piece in pieces], axis=0, weights=shapely.area(outlines))
    crossings = frozenset().union(*(piece.crossings for piece in pieces))
    return Piece(shapely.union_all(outlines), means, crossings, np.concatenate([piece.rim for piece in pieces]))
