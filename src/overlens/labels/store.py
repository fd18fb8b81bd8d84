"""Hold a million polygons in little memory: as WKB, parsed when they are needed."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute
import shapely

from overlens.arrays import Floats, Ids, Shapes
from overlens.imagery.grid import Grid
from overlens.imagery.ground import apply_affine, reproject_extent, reproject_points
from overlens.labels.vectors import from_wkb, repair

_AT_ONCE = 20_000
_ONE_RING = bytes.fromhex("01 03000000 01000000")  # how the WKB of a flat polygon with no hole starts
_FIRST_POINT, _POINT = len(_ONE_RING) + 4, 16  # bytes


@dataclass(frozen=True, eq=False)
class ShapeStore:
    wkb: Any  # an Arrow array
    crs: str | None

    @classmethod
    def of(cls, shapes: Shapes, crs: str | None) -> "ShapeStore":
        return cls(pyarrow.array(shapely.to_wkb(shapes), "large_binary"), crs)

    def __len__(self) -> int:
        return len(self.wkb)

    def batches(self, rows: Ids | None = None) -> Iterator[Ids]:
        """Split rows, by default all, into lots that are small enough to parse."""
        rows = np.arange(len(self)) if rows is None else rows
        return (rows[start : start + _AT_ONCE] for start in range(0, len(rows), _AT_ONCE))

    def as_given(self, rows: Ids) -> Shapes:
        return from_wkb(self.wkb.take(rows))

    def bounds_as_given(self, rows: Ids) -> Floats:
        """Return (n, 4). Most shapes are plain polygons, whose points are read in place for a fraction of the time."""
        wkb, bounds = self.wkb.take(rows), np.empty((len(rows), 4))
        counts = (pyarrow.compute.binary_length(wkb).fill_null(0).to_numpy() - _FIRST_POINT) // _POINT
        plain = np.asarray(pyarrow.compute.starts_with(wkb, _ONE_RING).fill_null(False)) & (counts > 0)
        bounds[~plain] = shapely.bounds(self.as_given(rows[~plain]))
        if plain.any():
            ends = counts[plain].cumsum()
            data = pyarrow.compute.binary_replace_slice(wkb.filter(plain), 0, _FIRST_POINT, b"").buffers()[2]
            points, starts = np.frombuffer(data, "<f8", 2 * ends[-1]).reshape(-1, 2), ends - counts[plain]
            bounds[plain] = np.hstack([np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)])
        return bounds

    def repaired(self, rows: Ids) -> Shapes:
        """Return valid polygons, with None for a row that has no area."""
        shapes = np.full(len(rows), None)
        usable, kept, _ = repair(self.as_given(rows))
        shapes[kept] = usable
        return shapes

    @cached_property
    def bounds(self) -> Floats:
        """(n, 4), and NaN for a row that has no area."""
        return np.concatenate([np.empty((0, 4)), *(shapely.bounds(self.repaired(rows)) for rows in self.batches())])

    @property
    def total_bounds(self) -> tuple[float, ...]:
        return (*np.nanmin(self.bounds[:, :2], axis=0), *np.nanmax(self.bounds[:, 2:], axis=0))

    def taken(self, rows: Ids) -> "ShapeStore":
        return ShapeStore(self.wkb.take(rows), self.crs)

    def reaching(self, extent: Any, crs: str | None, among: Ids | None = None) -> Ids:
        """Return the rows whose bounds reach those of an outline given in `crs`."""
        bounds = self.bounds if among is None else self.bounds[among]
        near = np.zeros(len(bounds), dtype=bool)
        for west, south, east, north in shapely.bounds(shapely.get_parts(reproject_extent(extent, crs, self.crs))):
            near |= (bounds[:, 0] < east) & (bounds[:, 2] > west) & (bounds[:, 1] < north) & (bounds[:, 3] > south)
        return np.flatnonzero(near) if among is None else among[near]

    def on_grid(self, grid: Grid, among: Ids | None = None) -> tuple[Ids, Floats]:
        """Return the rows that reach the grid, and roughly their bounds on it."""
        rows = self.reaching(apply_affine(grid.window.box, grid.transform), grid.crs, among)
        corners = reproject_points(self.bounds[rows].reshape(-1, 2), self.crs, grid.crs)
        corners = np.column_stack(~grid.transform @ tuple(corners.T)).reshape(-1, 2, 2)
        placed = np.isfinite(corners).all(axis=(1, 2))
        return rows[placed], np.sort(corners[placed], axis=1).reshape(-1, 4)
