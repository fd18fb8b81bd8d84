"""Imagery for the map, read as the networks read it."""

import math
import threading
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import TypeAlias

import cv2
import numpy as np
import shapely
from rasterio.env import get_gdal_config, set_gdal_config

from overlens.app.frames import Frame
from overlens.app.tiling import Tile, encode_image, grid_of, window_over, zoom_for
from overlens.arrays import Pixels
from overlens.imagery.grid import Window, own_grid
from overlens.imagery.ground import reproject_extent
from overlens.imagery.handles import Handles
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Reader, limited_cache
from overlens.imagery.stretch import Stretch

_Level: TypeAlias = tuple[Window, Pixels]  # RGBA

_HELD_PX = 24_000_000  # of all the scenes' reduced copies
_HELD_BESIDE_OVERVIEWS_PX = 2_000_000
_BAND_SHAPE = (128, 1024)  # low, for files that are stored row by row
_ROWS_CACHED = 2500
_TILES_KEPT = 256
_FILES = Handles(most_open=16)


class _Scene:
    """A mosaic at any zoom. From afar it is a reduced copy, so a file without overviews is read through once."""

    def __init__(self, mosaic: Mosaic, map_crs: str, most_px: int) -> None:
        self.mosaic, self._map_crs = mosaic, map_crs
        extent = shapely.box(*mosaic.bounds)
        self.outline = reproject_extent(extent, mosaic.crs, map_crs)
        pixel_areas = shapely.area(mosaic.outlines) / [source.width * source.height for source in mosaic.sources]
        self.zoom = zoom_for(math.sqrt(pixel_areas.min() * self.outline.area / extent.area))
        if all(source.overviews for source in mosaic.sources):
            most_px = min(most_px, _HELD_BESIDE_OVERVIEWS_PX)
        self._held_zoom = max((z for z in range(self.zoom - 1) if self._window(z).area <= most_px), default=0)
        self._held: dict[int, _Level] = {}
        self._readers: dict[int, Reader] = {}
        self._stretches: dict[str, Stretch] | None = None
        self._holding, self._opening = threading.RLock(), threading.Lock()

    def read(self, zoom: int, window: Window) -> _Level | None:
        """Return the part of a window that the scene reaches, and its pixels."""
        if not (part := window.clipped(self._window(zoom))).area:
            return None
        if zoom > self._held_zoom:
            return part, self._from_files(zoom, part)
        whole, pixels = self._reduced(zoom)
        return part, pixels[part.within(whole)]

    def _window(self, zoom: int) -> Window:
        return window_over(self.outline.bounds, zoom)

    def _reader(self, zoom: int) -> Reader:
        with self._opening:
            if zoom not in self._readers:
                if self._stretches is None and any(source.dtype != "uint8" for source in self.mosaic.sources):
                    self._stretches = Reader(self.mosaic, own_grid(self.mosaic), _FILES).stretches
                grid = grid_of(self._window(zoom), zoom, self._map_crs)
                self._readers[zoom] = Reader(self.mosaic, grid, _FILES, self._stretches)
            return self._readers[zoom]

    def _from_files(self, zoom: int, part: Window) -> Pixels:
        rows, cols = part.within(self._window(zoom))
        if image := self._reader(zoom).read(Window(cols.start, rows.start, cols.stop, rows.stop)):
            return cv2.merge([image.pixels, image.valid.view(np.uint8) * np.uint8(255)])
        return _blank(part)

    def _reduced(self, zoom: int) -> _Level:
        with self._holding:
            if zoom not in self._held:
                self._held[zoom] = self._whole(zoom) if zoom == self._held_zoom else _halved(*self._reduced(zoom + 1))
            return self._held[zoom]

    def _whole(self, zoom: int) -> _Level:
        whole, (rows, cols) = self._window(zoom), _BAND_SHAPE
        pixels = _blank(whole)
        for top, left in product(range(whole.top, whole.bottom, rows), range(whole.left, whole.right, cols)):
            band = Window(left, top, left + cols, top + rows).clipped(whole)
            pixels[band.within(whole)] = self._from_files(zoom, band)
        return whole, pixels


class Imagery:
    """The scenes of one side, before or after. Where they overlap, the first shows."""

    def __init__(self, mosaics: Sequence[Mosaic], frame: Frame) -> None:
        laid = (Mosaic(tuple(map(frame.lay, mosaic.sources))) for mosaic in mosaics)
        self._scenes = [_Scene(mosaic, frame.map_crs, _HELD_PX // len(mosaics)) for mosaic in laid]
        self.outlines = {mosaic: scene.outline for mosaic, scene in zip(mosaics, self._scenes, strict=True)}
        self.zoom = max(scene.zoom for scene in self._scenes)
        self._index = shapely.STRtree([scene.outline for scene in self._scenes])
        _make_room(mosaics)
        self.tile = lru_cache(_TILES_KEPT)(self._tile)

    def read(self, zoom: int, window: Window, first: str | None = None) -> Pixels:
        """Return a window of the map's pixels as RGBA, with the file named `first` on top."""
        transform = grid_of(window, zoom).transform
        near = np.sort(self._index.query(shapely.box(*(transform @ (0, 0)), *(transform @ window.shape[::-1]))))
        scenes = [self._scenes[i] for i in near]
        if first:
            scenes.sort(key=lambda scene: all(source.name != first for source in scene.mosaic.sources))
        canvas = _blank(window)
        for i, scene in enumerate(scenes):
            if i and cv2.cvtColor(canvas, cv2.COLOR_RGBA2GRAY).all():
                break
            if found := scene.read(zoom, window):
                under = canvas[found[0].within(window)]
                # As among a mosaic's files, black gives way.
                free = cv2.inRange(under, np.zeros(4), np.array([0.0, 0, 0, 255])) & found[1][..., 3]
                cv2.copyTo(found[1], free, under)
        return canvas

    def _tile(self, tile: Tile) -> bytes:
        pixels = self.read(tile.z, tile.window)
        return encode_image(pixels) if pixels.any() else b""


def close_files() -> None:
    _FILES.close()


def _make_room(mosaics: Sequence[Mosaic]) -> None:
    """Let GDAL's cache hold the rows that a line of tiles crosses, if a file is stored row by row."""
    wanted = limited_cache(list(mosaics), list(map(own_grid, mosaics)), _ROWS_CACHED).options["GDAL_CACHEMAX"]
    set_gdal_config("GDAL_CACHEMAX", max(wanted, get_gdal_config("GDAL_CACHEMAX")))


def _blank(window: Window) -> Pixels:
    return np.zeros((*window.shape, 4), dtype=np.uint8)


def _halved(window: Window, pixels: Pixels) -> _Level:
    even = window.aligned(2)
    padded = _blank(even)
    padded[window.within(even)] = pixels
    half = Window(*(side // 2 for side in even))
    # Missing pixels are black, so the average is darker by their share, which this conversion undoes.
    reduced = cv2.cvtColor(cv2.resize(padded, half.shape[::-1], interpolation=cv2.INTER_AREA), cv2.COLOR_mRGBA2RGBA)
    reduced[..., 3] = (reduced[..., 3] > 0) * np.uint8(255)
    return half, reduced
