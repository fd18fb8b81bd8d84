"""A layer's features at one moment: as vector tiles, and counted."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.app import mvt
from overlens.app.tiling import TILE_PX, Tile
from overlens.arrays import Floats, Ids, Mask, Shapes
from overlens.imagery.grid import Grid
from overlens.imagery.ground import affine_points, apply_affine

_UNITS_PER_PX = mvt.EXTENT / TILE_PX
_MARGIN_PX = 8  # so that a line along a cut is outside the tile
_MOST_OUTLINES = 3000  # in a tile
_LEAST_OUTLINE_PX = 3
_DOT_CELL_PX = 4
_SCORE_BINS = 20
_AT_ONCE = 100_000  # the widest tile holds the whole layer
_GOLDEN = 2654435761  # Knuth's multiplier, which scatters the numbers below 2**32


class Filter(NamedTuple):
    least_score: float = 0
    hidden: Collection[int] = ()  # classes, by their place in `Shown.classes`


@dataclass(frozen=True, eq=False)
class Shown:
    """The arrays have a position for each of the result's rows, and then for each feature that was added."""

    revision: str
    classes: list[str]
    features: Ids
    kinds: Ids
    scores: Floats
    reviewed: Mask
    bounds: Floats  # (4, n), on the map; NaN for what has no place
    drawn: dict[int, Any]  # by position
    read_shapes: Callable[[Ids], Shapes]

    @property
    def unplaced(self) -> Ids:
        """The features that have no shape, or lie on an image that is not here."""
        return np.asarray(self.features[np.isnan(self.bounds[0])])

    def position_of(self, feature: int) -> int | None:
        found = np.flatnonzero(self.features == feature)
        return int(found[0]) if len(found) and np.isfinite(self.bounds[0, found[0]]) else None

    def shapes(self, positions: Ids) -> Shapes:
        shapes, own = np.empty(len(positions), dtype=object), ~np.isin(positions, list(self.drawn))
        shapes[own] = self.read_shapes(positions[own])
        shapes[~own] = [self.drawn[position] for position in positions[~own].tolist()]
        return shapes

    def redrawn(self, feature: int, outline: Any) -> Any:
        """Return a feature with a new outline for its first part. Its holes and its other parts stay."""
        if (position := self.position_of(feature)) is None:
            return outline
        first, *others = shapely.get_parts(self.shapes(np.array([position])))
        holes = shapely.union_all(shapely.make_valid(shapely.polygons(shapely.get_rings(first)[1:])))
        return shapely.union_all([outline - holes, *shapely.make_valid(others)]) if others or holes.area else outline

    def tile(self, tile: Tile, wanted: Filter) -> bytes:
        """Give outlines where they can be seen. Features that are too small or too many become dots."""
        grid = tile.grid
        lots = self._reaching(apply_affine(grid.window.grown(_MARGIN_PX).box, grid.transform).bounds)
        lots = (lot[self._sure(lot, wanted) & ~np.isin(self.kinds[lot], list(wanted.hidden))] for lot in lots)
        # A dot that gives way to another within its lot would do so among them all.
        positions = np.concatenate([kept for lot in lots for kept in self._thinned(lot, grid, _LEAST_OUTLINE_PX)])
        sizes, least = self._sizes(positions, grid), _LEAST_OUTLINE_PX
        while np.count_nonzero(sizes >= least) > _MOST_OUTLINES:
            least *= 2
        outlines, dots = self._thinned(positions, grid, least)
        return self._outlines(outlines, grid) + self._dots(dots, grid)

    def count(self, area: Any, wanted: Filter) -> dict[str, Any]:
        """Count the features whose centres are in an area on the map, and give the spread of their scores."""
        counts, scores = np.zeros(len(self.classes), dtype=int), np.zeros(_SCORE_BINS, dtype=int)
        (left, bottom, right, top), upright = area.bounds, area.equals(area.envelope)
        shapely.prepare(area)
        for lot in self._reaching(area.bounds):
            x, y = self._middles(lot)
            within = (x >= left) & (x <= right) & (y >= bottom) & (y <= top)
            counted = lot[within if upright else shapely.intersects_xy(area, x, y)]
            counts += np.bincount(self.kinds[counted[self._sure(counted, wanted)]], minlength=len(counts))
            scores += np.histogram(self.scores[counted], _SCORE_BINS, (0, 1))[0]
        return {"counts": counts.tolist(), "scores": scores.tolist()}

    def _reaching(self, bounds: tuple[float, ...]) -> Iterator[Ids]:
        """Yield the positions of the features that reach these bounds, a lot at a time."""
        # Comparing a million bounds takes a few milliseconds, and spares building an index before the first tile.
        for start in range(0, max(1, len(self.features)), _AT_ONCE):
            west, south, east, north = self.bounds[:, start : start + _AT_ONCE]
            near = (west <= bounds[2]) & (east >= bounds[0]) & (south <= bounds[3]) & (north >= bounds[1])
            yield start + np.flatnonzero(near)

    def _middles(self, positions: Ids) -> tuple[Floats, Floats]:
        west, south, east, north = (side.take(positions) for side in self.bounds)
        return (west + east) / 2, (south + north) / 2

    def _pixels(self, positions: Ids, grid: Grid) -> tuple[Floats, Floats]:
        x, y = self._middles(positions)
        return (x - grid.transform.c) / grid.gsd, (grid.transform.f - y) / grid.gsd

    def _sizes(self, positions: Ids, grid: Grid) -> Floats:
        west, south, east, north = (side.take(positions) for side in self.bounds)
        return np.asarray(np.maximum(east - west, north - south) / grid.gsd)

    def _thinned(self, positions: Ids, grid: Grid, least_px: int) -> tuple[Ids, Ids]:
        """Return the features that are at least this large, and one of the others for each small cell of the tile.

        That one is picked as if at random, so the colours keep their true shares.
        """
        large, (x, y) = self._sizes(positions, grid) >= least_px, self._pixels(positions, grid)
        small, side = ~large & (x >= 0) & (x < TILE_PX) & (y >= 0) & (y < TILE_PX), TILE_PX // _DOT_CELL_PX
        cells = y[small].astype(np.int32) // _DOT_CELL_PX * side + x[small].astype(np.int32) // _DOT_CELL_PX
        # A ticket has a scattered number in its high half, and the position in its low half.
        tickets, best = positions[small] * _GOLDEN << 32 | positions[small], np.zeros(side * side, dtype=np.uint64)
        np.maximum.at(best, cells, tickets.view(np.uint64) + 1)
        return positions[large], (np.sort(best[best > 0]) - 1).view(np.int64) & 2**32 - 1

    def _sure(self, positions: Ids, wanted: Filter) -> Mask:
        return ~(self.scores[positions] < np.float32(wanted.least_score))

    def _outlines(self, positions: Ids, grid: Grid) -> bytes:
        if not len(positions):
            return b""
        to_pixels = ~grid.transform
        shapes = shapely.transform(self.shapes(positions), lambda xy: affine_points(xy, to_pixels) * _UNITS_PER_PX)
        intricate = shapely.get_num_coordinates(shapes) > 50
        shapes[intricate] = shapely.simplify(shapes[intricate], _UNITS_PER_PX / 4, preserve_topology=False)
        low, high = -_MARGIN_PX * _UNITS_PER_PX, (TILE_PX + _MARGIN_PX) * _UNITS_PER_PX
        wide = self._sizes(positions, grid) > TILE_PX / 2
        valid = shapely.make_valid(shapes[wide], method="structure", keep_collapsed=False)
        shapes[wide] = shapely.clip_by_rect(valid, low, low, high, high)
        return mvt.polygons("outlines", shapes, *self._labels(positions))

    def _dots(self, positions: Ids, grid: Grid) -> bytes:
        places = np.column_stack(self._pixels(positions, grid)) * _UNITS_PER_PX
        return mvt.points("dots", places.clip(max=mvt.EXTENT - 1), *self._labels(positions))

    def _labels(self, positions: Ids) -> tuple[Ids, dict[str, Ids]]:
        """A tile's ids have no sign, so the page reads them back as 32-bit integers."""
        tags = {"kind": self.kinds[positions], "reviewed": self.reviewed[positions].astype(int)}
        return self.features[positions].astype(np.int64) % 2**32, tags
