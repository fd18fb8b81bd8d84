"""Land cover as an overlay, and its classes added up over any area."""

import math
from collections.abc import Collection, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio.features
import rasterio.windows
import shapely
from affine import Affine

from overlens.app.frames import NOWHERE, Frame
from overlens.app.tiling import TILE_PX, encode_image, grid_of, zoom_for
from overlens.arrays import Floats, Ids
from overlens.colours import cover_colours, css
from overlens.errors import LabelError
from overlens.imagery.grid import Window
from overlens.imagery.ground import apply_affine, areas_m2, reproject, reproject_extent
from overlens.imagery.handles import Handles
from overlens.imagery.sampling import nearest, pixel_centres
from overlens.imagery.source import Source, open_source
from overlens.labels.class_tags import class_names
from overlens.models.card import NO_DATA
from overlens.tasks.landcover.rasters import read_padded

_BLOCK_PX = 1024


class Cover:
    def __init__(self, path: Path, files: Sequence[Path], frame: Frame) -> None:
        self.path, self.files, self._measurable, self._crs = path, files, frame.measurable, frame.map_crs
        self._sources = [frame.lay(open_source(str(file))) for file in files if frame.cell_of(file.name) != NOWHERE]
        if not self._sources:
            raise LabelError(f"{path} is named after none of the images. Give it the name of its image.")
        self._outlines = np.array([reproject_extent(s.outline, s.crs, self._crs) for s in self._sources])
        self._handles = Handles(most_open=8)
        self._whole_block = lru_cache(maxsize=None)(self._histogram)
        with self._handles.borrow(self._sources[0]) as dataset:
            self._names, own = class_names(dataset), dataset.colormap(1)
        some = self._sources[:: 1 + len(files) // 16]
        seen = sum(np.bincount(self._reduced(s, Window(0, 0, s.width, s.height)).ravel(), minlength=256) for s in some)
        order = sorted(self._names, key=lambda id: -np.asarray(seen)[id])
        self._colours = dict(zip(order, cover_colours([own[id][:3] for id in order]), strict=True))

    def describe(self) -> dict[str, Any]:
        first = self._sources[0]
        return {
            "name": self.path.name,
            "classes": [{"id": id, "name": self._names[id], "colour": css(c)} for id, c in self._colours.items()],
            "zoom": zoom_for(math.sqrt(self._outlines[0].area / first.width / first.height)),
        }

    def tile(self, zoom: int, window: Window, hidden: Collection[int]) -> bytes:
        grid, ids = grid_of(window, zoom, self._crs), np.full(window.shape, NO_DATA, dtype=np.uint8)
        for source, _ in self._under(apply_affine(grid.window.box, grid.transform)):
            x, y = pixel_centres(grid, grid.window, source)
            needed = Window(*map(math.floor, (x.min(), y.min())), *map(math.ceil, (x.max(), y.max())))
            if (part := needed.clipped(Window(0, 0, source.width, source.height))).area:
                values = self._reduced(source, part)
                down, across = np.divide(values.shape, part.shape)
                places = (x - part.left) * across, (y - part.top) * down
                found = nearest(values, Window(0, 0, *values.shape[::-1]), *places, NO_DATA)
                ids = np.where(ids == NO_DATA, found, ids)
        table = np.zeros((256, 4), dtype=np.uint8)
        for id in self._colours.keys() - set(hidden):
            table[id] = (*self._colours[id], 255)
        return encode_image(table.take(ids, axis=0), exact=True)

    def count(self, area: Any) -> list[dict[str, Any]]:
        """Add up the pixels whose centres are in an area on the map."""
        pixels, metres = np.zeros(256), np.zeros(256)
        for source, shared in self._under(area):
            inside = apply_affine(reproject_extent(shared, self._crs, source.crs), ~source.transform)
            for block in _blocks(source, inside):
                # Rounding must not make the border's blocks look partial.
                whole = inside.contains(block.box.buffer(-0.25))
                found = self._whole_block(source, block) if whole else self._histogram(source, block, inside)
                ground = areas_m2(apply_affine(np.array([block.box]), source.transform), source.crs or self._crs)
                pixels, metres = pixels + found, metres + found * ground[0] / block.area
        return [
            {"id": id, "count": int(pixels[id]), "area_m2": float(metres[id]) if self._measurable else None}
            for id in self._colours
        ]

    def class_at(self, point: Any) -> str | None:
        for source, _ in self._under(point):
            pixel = apply_affine(reproject(point, self._crs, source.crs), ~source.transform)
            x, y = math.floor(pixel.x), math.floor(pixel.y)
            with self._handles.borrow(source) as dataset:
                if name := self._names.get(int(read_padded(dataset, Window(x, y, x + 1, y + 1))[0, 0])):
                    return name
        return None

    def close(self) -> None:
        self._handles.close()

    def _under(self, shape: Any) -> Iterator[tuple[Source, Any]]:
        for i in np.flatnonzero(shapely.intersects(self._outlines, shape)):
            shared = self._outlines[i] & shape
            if shared.area or not shape.area:
                yield self._sources[i], shared

    def _reduced(self, source: Source, part: Window) -> Ids:
        """Read no more than a tile's worth, from the file's overviews."""
        step = max(1, max(part.shape) // TILE_PX)
        shape = tuple(max(1, side // step) for side in part.shape)
        stored = rasterio.windows.Window(part.left, part.top, *part.shape[::-1])
        with self._handles.borrow(source) as dataset:
            return np.asarray(dataset.read(1, window=stored, out_shape=shape))

    def _histogram(self, source: Source, block: Window, inside: Any = None) -> Floats:
        with self._handles.borrow(source) as dataset:
            ids = read_padded(dataset, block)
        mask = None
        if inside is not None:
            corner = Affine.translation(block.left, block.top)
            mask = rasterio.features.rasterize([inside], block.shape, transform=corner, dtype="uint8")
        return np.asarray(cv2.calcHist([ids], [0], mask, [256], [0, 256]).ravel(), dtype=float)


def _blocks(source: Source, inside: Any) -> Iterator[Window]:
    whole = Window(0, 0, source.width, source.height)
    shapely.prepare(inside)
    for top in range(0, source.height, _BLOCK_PX):
        for left in range(0, source.width, _BLOCK_PX):
            if inside.intersects((block := Window(left, top, left + _BLOCK_PX, top + _BLOCK_PX).clipped(whole)).box):
                yield block
