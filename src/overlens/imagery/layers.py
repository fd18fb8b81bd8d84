"""Resample files onto a grid. Files on one pixel lattice are joined first, so their borders leave no seam."""

import math
from collections import defaultdict
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import cv2
import numpy as np
from affine import Affine

from overlens.arrays import Floats, Mask, Pixels, four_bands_at_a_time
from overlens.imagery.collars import possible_fills, read_picture
from overlens.imagery.grid import Grid, Window
from overlens.imagery.ground import apply_affine, reproject_extent, reproject_points
from overlens.imagery.handles import Handles
from overlens.imagery.lattice import Lattice
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.slabs import Slabs, needs_slabs
from overlens.imagery.source import Source

_MAX_READ_PX = 4_000_000  # in one go, however fine the imagery is
_WIDEST_SLAB_PX = 32_768
_SAMPLE_ROWS = 160  # a window this low is not one of a row of blocks


class Layer:
    """The files of a lattice, on a grid."""

    def __init__(self, lattice: Lattice, grid: Grid) -> None:
        self.grid, self.first = grid, lattice.first
        self._lattice = lattice
        self._fills = [possible_fills(source, lattice, place) for source, place in lattice.members]
        self._slabs = self._plan_slabs()

    @cached_property
    def outline(self) -> Any:
        """Roughly the grid pixels that the layer covers."""
        box = self._lattice.extent.box
        on_map = reproject_extent(apply_affine(box, self.first.transform), self.first.crs, self.grid.crs)
        return apply_affine(on_map, ~self.grid.transform)

    @cached_property
    def reduction(self) -> tuple[int, int]:
        """How many columns and rows are averaged into one pixel before interpolating."""
        across, down = pixels_per_grid_pixel(self.grid, self.first)
        return max(1, int(across + 0.01)), max(1, int(down + 0.01))

    @cached_property
    def _from_reduced(self) -> Affine:
        # Averaging starts at the grid's corner, so the order of rows in the file does not matter.
        corner = _grid_to_source(self.grid, self.first) @ (0, 0)
        return Affine.translation(round(corner[0]), round(corner[1])) @ Affine.scale(*self.reduction)

    def read(self, handles: Handles, window: Window) -> tuple[Pixels, Mask] | None:
        """Return the window's pixels, uint8 or float32 and zero where not valid; None if none is valid."""
        to_source = _grid_to_source(self.grid, self.first, window)
        to_reduced = ~self._from_reduced @ to_source @ Affine.translation(window.left, window.top)
        rows, cols = window.shape
        left, top = round(to_reduced.c), round(to_reduced.f)
        corners = np.array([(0, cols, 0, cols), (0, 0, rows, rows)])
        xs, ys = to_reduced @ tuple(corners)
        aligned = np.abs(np.array([xs - left, ys - top]) - corners).max() < 0.01
        needed = (
            Window(left, top, left + cols, top + rows)
            if aligned
            else Window(*map(math.floor, (xs.min(), ys.min())), *map(math.ceil, (xs.max(), ys.max()))).grown(3)
        )
        if (found := self._read_reduced(handles, needed)) is None:
            return None
        if not aligned:
            to_needed = Affine.translation(-needed.left, -needed.top) @ to_reduced
            found = _warp(found[0], to_needed, window), _warp(found[1], to_needed, window)
        return _unweight(*found)

    def _read_reduced(self, handles: Handles, window: Window) -> tuple[Pixels, Pixels] | None:
        """Return pixels averaged with zero for missing ones, and the valid share of each, out of 255."""
        if self._slabs is None or window.shape[0] <= _SAMPLE_ROWS:
            return self._reduce(handles, window)
        pixels, weight = self._blank(window)
        for slab, found in self._slabs.under(window, partial(self._reduce, handles, alone=True)):
            if found and (part := slab.clipped(window)).area:
                for target, kept in zip((pixels, weight), found, strict=True):
                    target[part.within(window)] = kept[part.within(slab)]
        return (pixels, weight) if weight.any() else None

    def _plan_slabs(self) -> Slabs | None:
        source = max((source for source, _ in self._lattice.members), key=lambda source: source.strip_bytes(1))
        if not needs_slabs(source, max(pixels_per_grid_pixel(self.grid, source)) * max(source.step)):
            return None
        extent = self._lattice.extent
        (left, top), (right, bottom) = (~self._from_reduced @ corner for corner in (extent[:2], extent[2:]))
        _, stored_cols = source.storage.strip or (0, 0)
        cols = min(math.ceil(stored_cols / source.step[0] / self.reduction[0]) + 1, _WIDEST_SLAB_PX)
        rows = max(1, _MAX_READ_PX // (cols * math.prod(self.reduction)))
        return Slabs(Window(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)), rows, cols)

    def _reduce(self, handles: Handles, window: Window, *, alone: bool = False) -> tuple[Pixels, Pixels] | None:
        """With `alone`, no other thread needs the same strips, so this one does not share a handle."""
        if self.reduction == (1, 1):
            return self._paste(handles, self._stored(window), alone)
        pixels, weight = self._blank(window)
        rows_at_once = max(1, _MAX_READ_PX // (window.shape[1] * math.prod(self.reduction)))
        for top in range(window.top, window.bottom, rows_at_once):
            part = window._replace(top=top, bottom=min(top + rows_at_once, window.bottom))
            if pasted := self._paste(handles, self._stored(part), alone):
                shrink = partial(cv2.resize, dsize=part.shape[::-1], interpolation=cv2.INTER_AREA)
                for target, full in zip((pixels, weight), pasted, strict=True):
                    target[part.within(window)] = four_bands_at_a_time(shrink, full)
        return (pixels, weight) if weight.any() else None

    def _stored(self, reduced: Window) -> Window:
        return Window(*map(round, (*self._from_reduced @ reduced[:2], *self._from_reduced @ reduced[2:])))

    def _blank(self, window: Window) -> tuple[Pixels, Pixels]:
        dtype = np.uint8 if self.first.dtype == "uint8" else np.float32
        bands = 3 + len(self.first.bands.further)
        return np.zeros((*window.shape, bands), dtype=dtype), np.zeros(window.shape, dtype=np.uint8)

    def _paste(self, handles: Handles, window: Window, alone: bool) -> tuple[Pixels, Pixels] | None:
        pixels, weight = self._blank(window)
        # The first file comes last, so that it shows where files overlap.
        for number, source, shared, stored in self._lattice.pieces(window):
            source = replace(source, storage=source.storage._replace(strip=None)) if alone else source
            if found := read_picture(handles, source, stored, self._fills[number]):
                part, valid = shared.within(window), found[1].view(np.uint8)
                if (beneath := weight[part] > 0).any():  # an untagged black collar must not hide a picture
                    valid = (found[1] & ~(beneath & ~found[0].any(axis=2))).view(np.uint8)
                cv2.copyTo(np.ascontiguousarray(found[0]), valid, pixels[part])
                weight[part] |= valid * np.uint8(255)
        return (pixels, weight) if weight.any() else None


def build_layers(mosaic: Mosaic, grid: Grid) -> list[Layer]:
    """Sort the mosaic's files into layers, sharpest first, each file at the overview that suits the grid."""
    by_kind: defaultdict[tuple[str | None, str], list[Lattice]] = defaultdict(list)
    lattices = []
    sizes = mosaic.gsds or [1.0]
    for _, source in sorted(zip(sizes, mosaic.sources, strict=True), key=lambda pair: round(math.log(pair[0]), 1)):
        if source.overviews:
            source = source.coarsened(min(pixels_per_grid_pixel(grid, source)) * 1.01)
        alike = by_kind[source.crs, source.dtype]
        # Trying only recent ones keeps the time linear when no two files line up.
        if not any(lattice.adopt(source) for lattice in alike[-8:]):
            alike.append(Lattice(source))
            lattices.append(alike[-1])
    return [Layer(lattice, grid) for lattice in lattices]


def _grid_to_source(grid: Grid, source: Source, near: Window | None = None) -> Affine:
    """Map grid pixels to a file's. Between two CRSs this holds around `near`, to centimetres in a block."""
    if grid.crs == source.crs:
        return ~source.transform @ grid.transform
    near = near or grid.window
    x, y = (near.left + near.right) / 2, (near.top + near.bottom) / 2
    on_map = np.array([grid.transform @ point for point in ((x, y), (x + 100, y), (x, y + 100))])
    centre, east, south = reproject_points(on_map, grid.crs, source.crs)
    (a, d), (b, e) = (east - centre) / 100, (south - centre) / 100
    return ~source.transform @ Affine(a, b, centre[0], d, e, centre[1]) @ Affine.translation(-x, -y)


def pixels_per_grid_pixel(grid: Grid, source: Source) -> tuple[float, float]:
    to_grid = ~_grid_to_source(grid, source)
    return 1 / math.hypot(to_grid.a, to_grid.d), 1 / math.hypot(to_grid.b, to_grid.e)


def _warp(image: Pixels, to_image: Affine, window: Window) -> Pixels:
    # OpenCV counts from pixel centres and GDAL from corners.
    centred = Affine.translation(-0.5, -0.5) @ to_image @ Affine.translation(0.5, 0.5)
    # When shrinking, the blur of bilinear interpolation stands in for averaging. Otherwise it loses detail.
    kernel = cv2.INTER_LINEAR if abs(to_image.determinant) > 1.6 else cv2.INTER_CUBIC
    matrix: Floats = np.reshape(centred[:6], (2, 3))
    warp = partial(cv2.warpAffine, M=matrix, dsize=window.shape[::-1], flags=kernel | cv2.WARP_INVERSE_MAP)
    return four_bands_at_a_time(warp, image)


def _unweight(pixels: Pixels, weight: Pixels) -> tuple[Pixels, Mask]:
    """Restore the brightness of pixels that were averaged with missing ones."""
    valid = weight >= 60  # under a quarter, so that four files meeting in one pixel leave no hole
    mixed = np.divmod(np.flatnonzero((weight > 0) & (weight < 255)), weight.shape[1])
    restored = pixels[mixed] * (255 * valid[mixed].astype(np.float32) / weight[mixed])[:, None]
    pixels[mixed] = restored.round().clip(0, 255) if pixels.dtype == np.uint8 else restored
    return pixels, valid
