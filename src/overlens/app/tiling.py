"""The map's pixels: Web Mercator, in tiles of 512, counted from the world's north-west corner."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from affine import Affine

from overlens.arrays import Floats, Pixels
from overlens.imagery.grid import Grid, Window
from overlens.imagery.ground import WGS84, reproject, reproject_points
from overlens.imagery.tile_names import EQUATOR_M, WEB_MERCATOR

TILE_PX = 512
MAX_ZOOM = 24

_EDGES = (180, 85.05)


class Tile(NamedTuple):
    z: int
    x: int
    y: int

    @property
    def window(self) -> Window:
        return Window(self.x * TILE_PX, self.y * TILE_PX, (self.x + 1) * TILE_PX, (self.y + 1) * TILE_PX)

    @property
    def grid(self) -> Grid:
        return grid_of(self.window, self.z)


def pixel_size(zoom: int) -> float:
    return math.ldexp(EQUATOR_M / TILE_PX, -zoom)


def zoom_for(size: float) -> int:
    """Return the first zoom whose pixels are about this small.

    >>> zoom_for(0.2986), zoom_for(0.25)
    (18, 19)
    """
    return min(max(math.ceil(math.log2(pixel_size(0) / size) - 0.1), 0), MAX_ZOOM)


def window_over(bounds: Sequence[float], zoom: int) -> Window:
    """Return the pixels that hold bounds given in metres."""
    west, south, east, north = (side / pixel_size(zoom) for side in bounds)
    middle = TILE_PX * 2**zoom / 2
    return Window(*map(math.floor, (middle + west, middle - north)), *map(math.ceil, (middle + east, middle - south)))


def grid_of(window: Window, zoom: int, crs: str = WEB_MERCATOR) -> Grid:
    size = pixel_size(zoom)
    transform = Affine(size, 0, window.left * size - EQUATOR_M / 2, 0, -size, EQUATOR_M / 2 - window.top * size)
    return Grid(transform, window.shape[::-1], size, crs)


def degrees(shape: Any) -> Any:
    """Move a shape from the map's metres to the longitudes and latitudes that the page speaks in."""
    return reproject(shape, WEB_MERCATOR, WGS84)


def metres(places: Sequence[tuple[float, float]]) -> Floats:
    return reproject_points(np.reshape(places, (-1, 2)).clip(np.negative(_EDGES), _EDGES), WGS84, WEB_MERCATOR)


def encode_image(rgba: Pixels, *, exact: bool = False) -> bytes:
    """JPEG is smaller and quicker, but neither exact nor clear in places."""
    if not exact and rgba[..., 3].all():
        return bytes(cv2.imencode(".jpg", cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGR), (cv2.IMWRITE_JPEG_QUALITY, 92))[1])
    return bytes(cv2.imencode(".png", cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGRA))[1])


def image_type(encoded: bytes) -> str:
    return "image/png" if encoded.startswith(b"\x89PNG") else "image/jpeg"
