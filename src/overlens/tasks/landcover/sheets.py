"""The pixel grids that results are given on: those of the imagery, whichever way they lie."""

import math
from dataclasses import dataclass

import numpy as np
import shapely
from affine import Affine

from overlens.arrays import Floats, Shapes
from overlens.imagery.grid import Grid, Window
from overlens.imagery.ground import apply_affine, reproject, reproject_extent
from overlens.imagery.mosaic import Mosaic


@dataclass(frozen=True, eq=False)
class Sheet:
    """One raster of results, and the files that it covers."""

    mosaic: Mosaic
    grid: Grid

    @classmethod
    def covering(cls, mosaic: Mosaic) -> "Sheet":
        """Take the sharpest file's pixels, carried on over the other files."""
        gsds = mosaic.gsds or [math.nan]
        sharpest = int(np.argmin([round(gsd / gsds[0], 2) for gsd in gsds]))
        source = mosaic.sources[sharpest]
        lattice = Grid(source.transform if mosaic.placed else Affine.identity(), (1, 1), gsds[sharpest], source.crs)
        bounds = shapely.total_bounds(lattice.to_pixels(mosaic.outlines, mosaic.crs))
        left, top, right, bottom = map(round, bounds.tolist())
        transform = lattice.transform @ Affine.translation(left, top)
        return cls(mosaic, Grid(transform, (right - left, bottom - top), lattice.gsd, lattice.crs))

    def pixel_areas_m2(self, shapes: Shapes) -> Floats:
        """Return the ground area of a pixel at the centre of each shape, given in pixels; NaN without a scale."""
        x, y = shapely.get_coordinates(shapely.centroid(shapes)).T
        pixels = apply_affine(shapely.box(x - 0.5, y - 0.5, x + 0.5, y + 0.5), self.grid.transform)
        return self.mosaic.areas_m2(reproject(pixels, self.grid.crs, self.mosaic.crs))

    def under(self, window: Window, grid: Grid) -> Window:
        """Return a window of this sheet that holds a window of another grid."""
        outline = reproject_extent(apply_affine(window.box, grid.transform), grid.crs, self.grid.crs)
        bounds = apply_affine(outline, ~self.grid.transform).bounds
        return Window(*map(math.floor, bounds)).grown(2).clipped(self.grid.window)

    def parallel_to(self, grid: Grid) -> bool:
        return self.grid.crs == grid.crs and self.grid.transform.b == self.grid.transform.d == 0
