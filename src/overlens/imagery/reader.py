"""The one path from files to the pixels a network sees, in training and in prediction."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, NamedTuple, Self

import cv2
import numpy as np
import rasterio.features
import shapely
from affine import Affine

from overlens.arrays import Floats, Mask, Pixels, spread_order
from overlens.imagery.bands import HEIGHT
from overlens.imagery.grid import Grid, Window
from overlens.imagery.ground import apply_affine
from overlens.imagery.handles import Handles
from overlens.imagery.height import Surface
from overlens.imagery.layers import build_layers
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.slabs import needs_slabs
from overlens.imagery.source import Source
from overlens.imagery.stretch import Stretch, measure_detail

_SAMPLE_SIDE_PX = 128
_SAMPLE_PIXELS = 1_000_000
_CACHE_BYTES = (48 << 20, 400 << 20)


class Image(NamedTuple):
    pixels: Pixels  # (rows, cols, bands), RGB first, black where not valid
    valid: Mask


class Reader:
    """Read windows of a mosaic on a grid, from any number of threads.

    Readers can share their open files, and those of one mosaic its `stretches`.
    """

    def __init__(
        self, mosaic: Mosaic, grid: Grid, handles: Handles | None = None, stretches: dict[str, Stretch] | None = None
    ) -> None:
        self.mosaic = mosaic
        self.grid = grid
        self._handles = handles or Handles()
        self._layers = build_layers(mosaic, grid)
        self._index = shapely.STRtree([layer.outline for layer in self._layers])
        self._surface = Surface(mosaic.dsm, grid, self._handles) if mosaic.dsm and HEIGHT in mosaic.roles else None
        self.stretches: dict[str, Stretch] = dict(stretches or {})  # by data type
        for dtype in sorted({source.dtype for source in mosaic.sources} - {"uint8", *self.stretches}):
            if sample := list(self._sample(dtype)):
                self.stretches[dtype] = Stretch.fit(*map(np.concatenate, zip(*sample, strict=True)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the files. A later read opens them again."""
        self._handles.close()

    def read(self, window: Window) -> Image | None:
        """Return the window, which may reach past the grid; None if it holds no valid pixel."""
        image: Image | None = None
        for layer in (self._layers[i] for i in np.sort(self._index.query(window.box))):
            # Missing pixels are black, and black ones give way to later layers.
            if image is not None and not (unfilled := ~image.pixels.any(axis=2)).any():
                break
            if (found := layer.read(self._handles, window)) is None:
                continue
            pixels, valid = found
            if stretch := self.stretches.get(layer.first.dtype):
                pixels = cv2.copyTo(stretch(pixels), valid.view(np.uint8))
            if image is None:
                image = Image(pixels, valid)
            else:
                cv2.copyTo(pixels, (valid & unfilled).view(np.uint8), image.pixels)
                image.valid[valid] = True
        if image is None or not image.valid.any():
            return None
        if self._surface:
            image.pixels[..., 3 + self.mosaic.roles.index(HEIGHT)] = self._surface.height(window) * image.valid
        return image

    def valid_area(self, windows: list[Window]) -> Any:
        """Return the ground in these windows that has valid pixels, in the mosaic's coordinates."""
        parts = [mask_outline(image.valid, window) for window in windows if (image := self.read(window))]
        return apply_affine(shapely.union_all(parts), self.grid.transform)

    def _sample(self, dtype: str) -> Iterator[tuple[Pixels, Floats]]:
        """Yield valid pixels and their detail from cells spread over the grid, however the files are stored."""
        whole = self.grid.window
        cells = [whole] if whole.area < 2 * _SAMPLE_PIXELS else cells_touching(self.mosaic, self.grid, _SAMPLE_SIDE_PX)
        wanted = _SAMPLE_PIXELS
        for i in spread_order(len(cells)):
            for layer in (self._layers[j] for j in self._index.query(cells[i].box)):
                found = layer.read(self._handles, cells[i]) if layer.first.dtype == dtype else None
                if found and found[1].any():
                    chosen = np.flatnonzero(found[1])[::5]
                    yield found[0].reshape(found[1].size, -1)[chosen], measure_detail(*found).ravel()[chosen]
                    wanted -= int(found[1].sum())
            if wanted <= 0:
                return


def mask_outline(mask: Mask, window: Window) -> Any:
    """Return the true pixels of a window's mask as one shape, in grid coordinates."""
    if mask.all():
        return window.box
    parts = rasterio.features.shapes(mask.view(np.uint8), mask, transform=Affine.translation(window.left, window.top))
    return shapely.union_all([shapely.geometry.shape(part) for part, _ in parts])


def cells_touching(mosaic: Mosaic, grid: Grid, side: int) -> list[Window]:
    """Cut the grid into squares, row by row, leaving out those that no file reaches."""
    places: set[tuple[int, int]] = set()
    for bounds in shapely.bounds(grid.to_pixels(mosaic.outlines, mosaic.crs)):
        left, top, right, bottom = ((bounds + np.array([0.01, 0.01, -0.01, -0.01])) // side).astype(int).tolist()
        places.update((row, col) for row in range(top, bottom + 1) for col in range(left, right + 1))
    cells = (Window(c * side, r * side, (c + 1) * side, (r + 1) * side) for r, c in sorted(places))
    return [cell.clipped(grid.window) for cell in cells]


def limited_cache(mosaics: list[Mosaic], grids: list[Grid], rows: int) -> Any:
    """Cap GDAL's cache, which would grow to 5% of memory, at what `rows` grid rows of striped files need."""
    needs = (
        _cached_strips(source, grid.gsd / gsd if gsd else grid.transform.a, rows)
        for mosaic, grid in zip(mosaics, grids, strict=True)
        for source, gsd in zip_longest(mosaic.sources, mosaic.gsds)
    )
    least, most = _CACHE_BYTES
    return rasterio.Env(GDAL_CACHEMAX=int(min(least + max(needs, default=0), most)))


def _cached_strips(source: Source, factor: float, rows: int) -> float:
    # Threads read slabs side by side, and a window can lie on two of a VRT's members.
    if needs_slabs(source, factor):
        return 2 * source.strip_bytes(0)
    return (2 if source.storage.virtual else 1) * source.strip_bytes(rows * factor)
