"""Join the pieces of objects that cross the borders of blocks."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import shapely

from overlens.arrays import Floats, Ids
from overlens.groups import connected_groups
from overlens.imagery.grid import Window

# A crossing is one pixel's side on a border. Its number holds the axis, the border's place on it, and the place along.
_PLACES = 1 << 30
NO_CROSSINGS: Ids = np.empty(0, dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Piece:
    """An object, or the part of one that lies in a block."""

    outline: Any  # along the sides of pixels, in grid coordinates
    means: Floats  # of whatever the task measures at each pixel
    crossings: Ids = field(default_factory=NO_CROSSINGS.copy)
    rim: Floats = field(default_factory=lambda: np.empty((0, 2)))  # rows of whatever it measures along the outline


def find_crossings(ids: Ids, window: Window, core: Window) -> dict[int, Ids]:
    """For each object in `ids`, a raster of `window`, find where it runs out of `core` and carries on."""
    owners, crossings = [NO_CROSSINGS], [NO_CROSSINGS]
    rows, cols = core.within(window)
    for axis, raster, across, along, origin in (
        (0, ids, rows, cols, (window.top, window.left)),
        (1, ids.T, cols, rows, (window.left, window.top)),
    ):
        for border in (across.start, across.stop):
            if 0 < border < len(raster):
                before, after = raster[border - 1, along], raster[border, along]
                places = np.flatnonzero((before == after) & (before > 0))
                owners.append(before[places])
                crossings.append((axis * _PLACES + origin[0] + border) * _PLACES + origin[1] + along.start + places)
    owner, crossing = np.concatenate(owners), np.concatenate(crossings)
    return {number: crossing[owner == number] for number in set(owner.tolist())}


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
        if not self._waiting:
            return []
        groups = connected_groups(len(self._waiting), _meeting(self._waiting))
        objects = [_merge([self._waiting[i] for i in group]) for group in groups]
        whole = shapely.bounds([piece.outline for piece in objects])[:, 3] < above
        self._waiting = list(compress(objects, ~whole))
        return list(compress(objects, whole))


def _meeting(pieces: list[Piece]) -> set[tuple[int, int]]:
    """Return the pairs of pieces that share a crossing."""
    crossings = np.concatenate([NO_CROSSINGS, *(piece.crossings for piece in pieces)])
    order = np.argsort(crossings)
    owners = np.repeat(np.arange(len(pieces)), [len(piece.crossings) for piece in pieces])[order]
    shared = np.flatnonzero(np.diff(crossings[order]) == 0)
    return set(zip(owners[shared].tolist(), owners[shared + 1].tolist(), strict=True))


def _merge(pieces: list[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    outlines = np.array([piece.outline for piece in pieces])
    areas = shapely.area(outlines)
    means = areas @ [piece.means for piece in pieces] / areas.sum()
    crossings = np.concatenate([piece.crossings for piece in pieces])
    return Piece(shapely.union_all(outlines), means, crossings, np.concatenate([piece.rim for piece in pieces]))
