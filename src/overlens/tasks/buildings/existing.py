"""Compare one scene's footprints with the buildings on a user's map."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Mask, Pixels, Shapes
from overlens.engine.cells import group_by_cell
from overlens.engine.readers import Readers
from overlens.engine.scenes import SceneRun
from overlens.engine.workers import map_in_order
from overlens.imagery.alignment import find_edges, measure_shift
from overlens.imagery.grid import Window
from overlens.imagery.reader import limited_cache
from overlens.labels.mapped import Mapped
from overlens.labels.store import ShapeStore
from overlens.models.classifier import Classifier
from overlens.tasks.cutouts import chance_of_cloud, crop, fill, imaged, rings_of, visible_shares

_CELL_PX, _MARGIN_PX = 1024, 256
_SAME = 0.3  # the share of the smaller of two shapes that the other must cover
_ON_THE_MAP = 0.2  # the share of a footprint that mapped buildings must cover
_STRAY_M, _LIKE_SIZE = 5, 3
_MIN_TO_ALIGN = 5
_WALL = np.ones((5, 5), dtype=np.uint8)
_BETTER = 1.3  # a shift must bring this many times more wall together
_IN_VIEW = 0.9

Result = TypeVar("Result")


class Links(NamedTuple):
    """Pairs of a mapped building and a footprint."""

    rows: Ids
    footprints: Ids
    values: Floats


class Comparison:
    """Works cell by cell, so that few shapes are parsed at a time. `alone` says that there is no other scene."""

    def __init__(self, run: SceneRun, found: ShapeStore, mapped: Mapped, workers: int, *, alone: bool) -> None:
        self._run, self._found, self._mapped, self._workers = run, found, mapped, workers
        self.rows, bounds = mapped.table.store.on_grid(run.grid, mapped.table.rows_on([run.mosaic], alone=alone))
        cells = group_by_cell((bounds[:, :2] + bounds[:, 2:]) / 2, run.grid, _CELL_PX)
        self._cells = {cell: self.rows[members] for cell, members in cells}

        numbers, bounds = found.on_grid(run.grid)
        order = np.argsort(bounds[:, 1])
        self._numbers, self._bounds = numbers[order], bounds[order]
        self._tallest = (bounds[:, 3] - bounds[:, 1]).max(initial=0)

        shifts = dict(zip(self._cells, self._each_cell(self._measure_shift), strict=True))
        known = [shift for shift in shifts.values() if shift is not None]
        self.shift = np.median(known, axis=0) if known else np.zeros(2)  # from the map to the imagery, in pixels
        self._shifts = {cell: self.shift if shift is None else shift for cell, shift in shifts.items()}

    def matches(self) -> tuple[Ids, Ids]:
        """Return for each footprint the row that it matches best, or -1; and all the rows that have a footprint."""
        nothing = Links(self.rows[:0], self.rows[:0], np.empty(0))
        overlaps, strays = (
            Links(*map(np.concatenate, zip(*links, strict=True)))
            for links in zip((nothing, nothing), *self._each_cell(self._links), strict=True)
        )
        best = np.full(len(self._found), -1)
        order = np.lexsort((overlaps.rows, -overlaps.values))
        linked, first = np.unique(overlaps.footprints[order], return_index=True)
        best[linked] = overlaps.rows[order[first]]
        best[np.bincount(overlaps.footprints, overlaps.values, len(best)) < _ON_THE_MAP] = -1

        seen = set(overlaps.rows.tolist())
        order = np.lexsort((strays.rows, strays.values))
        for row, footprint in zip(strays.rows[order].tolist(), strays.footprints[order].tolist(), strict=True):
            if best[footprint] < 0 and row not in seen:
                best[footprint] = row
                seen.add(row)
        return best, np.array(sorted(seen), dtype=int)

    def in_view(self, wanted: Mask, clouds: Classifier) -> Ids:
        """Return those of the `wanted` rows whose ground the imagery shows, clear of cloud."""
        mosaic, grid = self._run.mosaic.with_bands(()), self._run.grid

        def visible(cell: Window) -> Ids:
            if not len(rows := self._cells[cell][wanted[self._cells[cell]]]):
                return rows
            shapes, most = self._mapped_shapes(rows, self._shifts[cell]), cell.grown(_MARGIN_PX)
            window = Window(*map(int, shapely.total_bounds(shapes))).grown(_MARGIN_PX // 2).clipped(most)
            if not window.area or (image := readers.read(mosaic, grid, window)) is None:
                return rows[:0]
            shapes = shapely.transform(shapes, lambda points: points - window[:2])
            bounds = shapely.bounds(shapes).clip(-_MARGIN_PX, _CELL_PX + 3 * _MARGIN_PX)
            shown = visible_shares(imaged(image, mosaic), rings_of(shapes), bounds, np.zeros(2)) >= _IN_VIEW
            shown &= (bounds[:, 2:] > 0).all(axis=1) & (bounds[:, :2] < window.shape[::-1]).all(axis=1)
            return np.asarray(rows[shown][chance_of_cloud(clouds, image, bounds[shown], grid.gsd) <= 0.5])

        with limited_cache([mosaic], [grid], _CELL_PX + 2 * _MARGIN_PX), Readers() as readers:
            return np.concatenate([self.rows[:0], *self._each_cell(visible)])

    def _each_cell(self, work: Callable[[Window], Result]) -> list[Result]:
        return list(map_in_order(work, self._cells, self._workers))

    def _mapped_shapes(self, rows: Ids, shift: Floats) -> Shapes:
        store = self._mapped.table.store
        shapes = shapely.transform(self._run.grid.to_pixels(store.as_given(rows), store.crs), lambda p: p + shift)
        return np.asarray(shapes)

    def _footprints_in(self, bounds: Floats | Window) -> tuple[Ids, Shapes]:
        left, top, right, bottom = bounds
        band = slice(*np.searchsorted(self._bounds[:, 1], [top - self._tallest, bottom]))
        near = (self._bounds[band, 0] < right) & (self._bounds[band, 2] > left) & (self._bounds[band, 3] > top)
        numbers = self._numbers[band][near]
        return numbers, self._run.grid.to_pixels(self._found.as_given(numbers), self._found.crs)

    def _measure_shift(self, cell: Window) -> Floats | None:
        rows = self._cells[cell][~self._mapped.is_point[self._cells[cell]]]
        window = cell.clipped(self._run.grid.window)
        if len(rows) < _MIN_TO_ALIGN or len(footprints := self._footprints_in(window)[1]) < _MIN_TO_ALIGN:
            return None
        drawings = _drawn(self._mapped_shapes(rows, np.zeros(2)), window), _drawn(footprints, window)
        if (shift := measure_shift(*(find_edges(side, None, self._run.grid.gsd) for side in drawings))) is None:
            return None
        # In a row of like houses, a shift by one house fits about as well as none.
        mapped, found = (cv2.morphologyEx(side, cv2.MORPH_GRADIENT, _WALL).astype(bool) for side in drawings)
        x, y = map(int, shift.round())
        moved = crop(found, Window(x, y, x + found.shape[1], y + found.shape[0]))
        return shift if np.count_nonzero(mapped & moved) > _BETTER * np.count_nonzero(mapped & found) else np.zeros(2)

    def _links(self, cell: Window) -> tuple[Links, Links]:
        """Return the overlaps, with the share of the footprint; and the near misses, with their distance."""
        rows, reach = self._cells[cell], _STRAY_M / self._run.grid.gsd
        shapes = shapely.make_valid(self._mapped_shapes(rows, self._shifts[cell]))
        numbers, found = self._footprints_in(shapely.total_bounds(shapes) + reach * np.array([-1, -1, 1, 1]))
        i, j = shapely.STRtree(found).query(shapes, "dwithin", distance=reach)
        own, other, is_point = shapes[i], shapely.make_valid(found)[j], self._mapped.is_point[rows[i]]
        areas = shapely.area(own), shapely.area(other)
        shared = shapely.area(shapely.intersection(own, other))
        same = shared > _SAME * np.minimum(*areas)
        apart = shapely.distance(shapely.centroid(own), np.where(is_point, other, shapely.centroid(other)))
        near = ~same & (apart <= reach) & (is_point | (np.maximum(*areas) < _LIKE_SIZE * np.minimum(*areas)))
        return (
            Links(rows[i[same]], numbers[j[same]], np.where(is_point, _ON_THE_MAP, shared / areas[1])[same]),
            Links(rows[i[near]], numbers[j[near]], apart[near]),
        )


def _drawn(shapes: Shapes, window: Window) -> Pixels:
    canvas = np.zeros(window.shape, dtype=np.uint8)
    for rings in rings_of(shapes):
        fill(canvas, rings, window[:2])
    return canvas
