"""A layer's features at one moment: as vector tiles, and counted."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import shapely

from overlens.app import mvt
from overlens.app.tiling import TILE_PX, Tile
from overlens.arrays import Floats, Ids, Mask, Shapes
from overlens.imagery.ground import affine_points, apply_affine

_UNITS_PER_PX = mvt.EXTENT / TILE_PX
_MARGIN_PX = 8  # so that a line along a cut is outside the tile
_MOST_OUTLINES = 3000  # in a tile
_LEAST_OUTLINE_PX = 3
_DOT_CELL_PX = 4
_SCORE_BINS = 20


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
        positions = self._reaching(apply_affine(grid.window.grown(_MARGIN_PX).box, grid.transform).bounds)
        kept = self._sure(positions, wanted) & ~np.isin(self.kinds[positions], list(wanted.hidden))
        positions = positions[kept]
        (x, sizes), (y, heights) = self._along(0, positions), self._along(1, positions)
        # In place, because the widest tile holds the whole layer.
        np.maximum(sizes, heights, out=sizes)
        x -= grid.transform.c
        np.subtract(grid.transform.f, y, out=y)
        for metres in (x, y, sizes):
            metres /= grid.gsd
        least = float(_LEAST_OUTLINE_PX)
        while np.count_nonzero(sizes >= least) > _MOST_OUTLINES:
            least *= 2
        large = sizes >= least
        dots = ~large & (x >= 0) & (x < TILE_PX) & (y >= 0) & (y < TILE_PX)
        return self._outlines(tile, positions[large], sizes[large]) + self._dots(positions[dots], x[dots], y[dots])

    def count(self, area: Any, wanted: Filter) -> dict[str, Any]:
        """Count the features whose centres are in an area on the map, and give the spread of their scores."""
        positions = self._reaching(area.bounds)
        x, y = (self._along(axis, positions)[0] for axis in (0, 1))
        if area.equals(area.envelope):
            left, bottom, right, top = area.bounds
            positions = positions[(x >= left) & (x <= right) & (y >= bottom) & (y <= top)]
        else:
            shapely.prepare(area)
            positions = positions[shapely.intersects_xy(area, x, y)]
        sure = positions[self._sure(positions, wanted)]
        return {
            "counts": np.bincount(self.kinds[sure], minlength=len(self.classes)).tolist(),
            "unsure": len(positions) - len(sure),
            "scores": np.histogram(self.scores[positions], _SCORE_BINS, (0, 1))[0].tolist(),
        }

    def _along(self, axis: int, positions: Ids) -> tuple[Floats, Floats]:
        """Return the features' middles and lengths along x or y."""
        low, high = self.bounds[axis].take(positions), self.bounds[axis + 2].take(positions)
        high -= low
        low += high / 2
        return low, high

    def _reaching(self, bounds: tuple[float, ...]) -> Ids:
        # Comparing a million bounds takes a few milliseconds, and spares building an index before the first tile.
        west, south, east, north = self.bounds
        return np.flatnonzero((west <= bounds[2]) & (east >= bounds[0]) & (south <= bounds[3]) & (north >= bounds[1]))

    def _sure(self, positions: Ids, wanted: Filter) -> Mask:
        return ~(self.scores[positions] < np.float32(wanted.least_score))

    def _outlines(self, tile: Tile, positions: Ids, sizes: Floats) -> bytes:
        if not len(positions):
            return b""
        to_pixels = ~tile.grid.transform
        shapes = shapely.transform(self.shapes(positions), lambda xy: affine_points(xy, to_pixels) * _UNITS_PER_PX)
        intricate = shapely.get_num_coordinates(shapes) > 50
        shapes[intricate] = shapely.simplify(shapes[intricate], _UNITS_PER_PX / 4, preserve_topology=False)
        low, high = -_MARGIN_PX * _UNITS_PER_PX, (TILE_PX + _MARGIN_PX) * _UNITS_PER_PX
        wide = sizes > TILE_PX / 2
        valid = shapely.make_valid(shapes[wide], method="structure", keep_collapsed=False)
        shapes[wide] = shapely.clip_by_rect(valid, low, low, high, high)
        return mvt.polygons("outlines", shapes, *self._labels(positions))

    def _dots(self, positions: Ids, x: Floats, y: Floats) -> bytes:
        """Each cell shows one of its features, picked at random, so the colours keep their true shares."""
        side, (order, ranks) = TILE_PX // _DOT_CELL_PX, _shuffled(len(self.features))
        cells = y.astype(np.int32) // _DOT_CELL_PX * side + x.astype(np.int32) // _DOT_CELL_PX
        best = np.full(side * side, -1, dtype=ranks.dtype)
        np.maximum.at(best, cells, ranks[positions])
        picked = np.searchsorted(positions, order[np.sort(best[best >= 0])])
        places = np.column_stack([x[picked], y[picked]]) * _UNITS_PER_PX
        return mvt.points("dots", places.clip(max=mvt.EXTENT - 1), *self._labels(positions[picked]))

    def _labels(self, positions: Ids) -> tuple[Ids, dict[str, Ids]]:
        """A tile's ids have no sign, so the page reads them back as 32-bit integers."""
        tags = {"kind": self.kinds[positions], "reviewed": self.reviewed[positions].astype(int)}
        return self.features[positions] % 2**32, tags


@lru_cache(maxsize=2)
def _shuffled(count: int) -> tuple[Ids, Ids]:
    """Return a fixed order of the numbers below `count`, and each one's rank in it."""
    order, ranks = np.random.default_rng(0).permutation(count), np.empty(count, dtype=np.int32)
    ranks[order] = np.arange(count)
    return order, ranks
