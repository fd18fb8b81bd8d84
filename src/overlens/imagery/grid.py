"""The north-up grid of square pixels on which a network sees a mosaic."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import shapely
from affine import Affine

from overlens.errors import ImageryError
from overlens.imagery.ground import apply_affine, reproject
from overlens.imagery.mosaic import Mosaic

MAX_UPSAMPLING = 3
_SLACK = 1.03  # so that zoom-19 tiles, 0.298 m at the equator, count as 0.3 m


class Window(NamedTuple):
    """Rows `top` to `bottom` and columns `left` to `right`, ends excluded."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def shape(self) -> tuple[int, int]:
        return max(0, self.bottom - self.top), max(0, self.right - self.left)

    @property
    def area(self) -> int:
        return math.prod(self.shape)

    @property
    def box(self) -> Any:
        return shapely.box(*self)

    def grown(self, margin: int) -> "Window":
        return Window(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def moved(self, cols: int, rows: int) -> "Window":
        return Window(self.left + cols, self.top + rows, self.right + cols, self.bottom + rows)

    def aligned(self, step: int) -> "Window":
        """Grow to the nearest multiples of `step`."""
        left, top = self.left // step, self.top // step
        return Window(left * step, top * step, -(-self.right // step) * step, -(-self.bottom // step) * step)

    def clipped(self, to: "Window") -> "Window":
        return Window(*map(max, self[:2], to[:2]), *map(min, self[2:], to[2:]))

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """Return the slices that cut this window out of an array of `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )


class Scale(NamedTuple):
    """The pixel sizes, in metres, that a network works at."""

    finest: float
    coarsest: float
    assumed: float  # taken for imagery that does not give its own

    def working_gsd(self, gsd: float) -> float:
        """Return the pixel size to resample to.

        >>> scale = Scale(finest=0.3, coarsest=0.6, assumed=0.5)
        >>> [round(scale.working_gsd(gsd), 3) for gsd in (0.08, 0.13, 0.237, 0.27, 0.35, 1.0)]
        [0.32, 0.3, 0.474, 0.3, 0.35, 0.6]
        """
        if gsd > self.coarsest * _SLACK:
            return self.coarsest
        if gsd >= self.finest / _SLACK:
            return gsd
        # Small buildings need the fine end of the range. Averaging whole pixels is sharper than
        # interpolating, so a multiple near that end will do. Halving may land further off: it reads
        # a quarter of the pixels, from an overview, where the fine end would need them all.
        factor = math.ceil(self.finest / _SLACK / gsd)
        limit = (self.finest + 2 * self.coarsest) / 3 if factor == 2 else 1.1 * self.finest
        return gsd * factor if gsd * factor <= limit * _SLACK else self.finest


@dataclass(frozen=True)
class Grid:
    transform: Affine  # from (column, row) to map coordinates, or to an unplaced image's pixels
    size: tuple[float, float]  # the mosaic's width and height in pixels; the last may be partial
    gsd: float
    crs: str | None

    @property
    def window(self) -> Window:
        width, height = (max(1, math.ceil(side - 0.01)) for side in self.size)
        return Window(0, 0, width, height)

    def scaled(self, factor: float) -> "Grid":
        """Return the grid over the same ground with pixels `factor` times as large."""
        width, height = self.size
        return Grid(
            self.transform @ Affine.scale(factor), (width / factor, height / factor), self.gsd * factor, self.crs
        )

    def to_pixels(self, shapes: Any, crs: str | None) -> Any:
        """Move a geometry, or an array of them, from `crs` onto the grid."""
        return apply_affine(reproject(shapes, crs, self.crs), ~self.transform)

    def even_side(self, about: int) -> int:
        """Return a side near `about` for squares that cover the grid without leaving slivers."""
        longest = max(self.window.shape)
        return math.ceil(longest / max(1, round(longest / about)))


def too_coarse(gsd: float, scale: Scale) -> bool:
    return gsd > scale.coarsest * MAX_UPSAMPLING * 1.001


def plan_grid(mosaic: Mosaic, scale: Scale) -> Grid:
    """Lay a grid over the mosaic from its north-west corner, with pixels that suit `scale`."""
    for source, size in zip(mosaic.sources, mosaic.gsds, strict=False):
        if too_coarse(size, scale):
            raise ImageryError(
                f"{source.path} has {round(size, 3):,g} m pixels, but the model works at {scale.finest:.3g} to "
                f"{scale.coarsest:.3g} m and accepts up to {scale.coarsest * MAX_UPSAMPLING:.3g} m. "
                "Use sharper imagery or, if that size is wrong, give the true one with --gsd."
            )
    gsd = scale.working_gsd(mosaic.gsd or scale.assumed)
    across, down = (gsd / metres for metres in mosaic.unit_metres or (scale.assumed, scale.assumed))
    west, south, east, north = mosaic.bounds
    transform = Affine(across, 0, west, 0, -down, north) if mosaic.placed else Affine.scale(across, down)
    return Grid(transform, ((east - west) / across, (north - south) / down), gsd, mosaic.crs)


def own_grid(mosaic: Mosaic, assumed: float = 1) -> Grid:
    """Return the grid with a mosaic's own pixels, which are taken for `assumed` metres if their size is unknown."""
    return plan_grid(mosaic, Scale(1e-6, math.inf, assumed))


def plan_shared_grid(mosaics: Sequence[Mosaic], scale: Scale) -> Grid:
    """Return the sharpest mosaic's grid, widened by whole pixels to cover the others."""
    grids = [plan_grid(mosaic, scale) for mosaic in mosaics]
    grid = min(grids, key=lambda each: round(each.gsd, 2))
    bounds = shapely.total_bounds(np.concatenate([grid.to_pixels(m.outlines, m.crs) for m in mosaics]))
    left, top = np.floor(bounds[:2] + 0.01).tolist()
    size = (bounds[2] - left, bounds[3] - top)
    return Grid(grid.transform @ Affine.translation(left, top), size, grid.gsd, grid.crs)
