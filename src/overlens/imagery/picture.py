"""Pictures of a scene with outlines drawn on it."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from overlens.arrays import Pixels, Shapes
from overlens.colours import Colour
from overlens.imagery.grid import Grid
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Reader, limited_cache

_FRACTION_BITS = 4
_LEGEND_PX = 30


class Outlines(NamedTuple):
    label: str
    colour: Colour
    shapes: Shapes


class Picture:
    """Imagery at most `longest` pixels a side, to draw on. Where mosaics overlap, the first one shows."""

    def __init__(self, mosaics: Sequence[Mosaic], grid: Grid, longest: int) -> None:
        self._shrink = max(0.5, max(grid.size) / longest)
        self._view = grid.scaled(self._shrink)
        self._pixels = np.zeros((*self._view.window.shape, 3), dtype=np.uint8)
        for mosaic in reversed(mosaics):
            with limited_cache([mosaic], [grid], 0), Reader(mosaic.with_bands(()), self._view) as reader:
                if image := reader.read(self._view.window):
                    cv2.copyTo(image.pixels, image.pixels.max(axis=2), self._pixels)

    @property
    def pixels(self) -> Pixels:
        return self._pixels

    def outline(self, shapes: Shapes, crs: str | None, colour: Colour) -> None:
        rings = shapely.get_rings(shapely.get_parts(self._view.to_pixels(shapes, crs)))
        lines = [((shapely.get_coordinates(ring) - 0.5) * 2**_FRACTION_BITS).astype(np.int32) for ring in rings]
        thickness = math.ceil(min(2, 0.75 / self._shrink))
        cv2.polylines(self._pixels, lines, True, colour, thickness, cv2.LINE_AA, _FRACTION_BITS)

    def with_legend(self, entries: Sequence[tuple[str, Colour]]) -> Pixels:
        """Return the RGB picture above a line of coloured words."""
        rows, cols = self._view.window.shape
        size = max(1, cols / 1200)
        font, weight = (cv2.FONT_HERSHEY_SIMPLEX, 0.55 * size), round(size)
        widths = [cv2.getTextSize(text, *font, weight)[0][0] + round(24 * size) for text, _ in entries]
        picture = np.pad(self._pixels, ((0, round(_LEGEND_PX * size)), (0, max(0, sum(widths) - cols)), (0, 0)))
        for (text, colour), left in zip(entries, accumulate(widths, initial=8), strict=False):
            cv2.putText(picture, text, (left, rows + round(20 * size)), *font, colour, weight, cv2.LINE_AA)
        return picture


def draw_scene(mosaic: Mosaic, grid: Grid, layers: Sequence[Outlines], caption: str, longest: int) -> Pixels:
    """Return a picture of one mosaic and its outlines, with the caption and their counts."""
    picture = Picture([mosaic], grid, longest)
    for layer in layers:
        picture.outline(layer.shapes, mosaic.crs, layer.colour)
    return picture.with_legend([(caption, (255, 255, 255)), *((f"{len(s)} {label}", c) for label, c, s in layers)])


def encode_picture(picture: Pixels, suffix: str) -> bytes:
    """Encode an RGB or a grey picture."""
    stored = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR) if picture.ndim == 3 else picture
    return bytes(cv2.imencode(suffix, stored)[1].tobytes())
