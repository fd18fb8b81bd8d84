"""Cut squares out around shapes, for a classifier. A square is a row of centre x, centre y and side, in pixels."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely

from overlens.arrays import Floats, Mask, Pixels, Shapes, four_bands_at_a_time
from overlens.imagery.grid import Window
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Image
from overlens.models.card import Framing
from overlens.models.classifier import Classifier

MIN_VISIBLE = 0.5  # the share of a shape that must be in the picture

_MIN_SIDE_PX = 8
_FRACTION_BITS = 4
_BLACK, _MIN_COLLAR_PX = 2, 5


class Cutouts(NamedTuple):
    """The cut-outs of one cell, made when they are asked for."""

    squares: Floats
    pixels: Callable[[int, int], Pixels]  # from a position in `squares`, and the side wanted

    def at(self, side: int) -> Iterator[Pixels]:
        return (self.pixels(i, side) for i in range(len(self.squares)))


def frame(bounds: Floats, framing: Framing, gsd: float, most_px: float = np.inf) -> Floats:
    """Return the square around each row of left, top, right and bottom.

    >>> frame(np.array([[0, 0, 40, 20]]), Framing(side=64, margin=0.5, context_m=5, least_m=0), gsd=0.5).tolist()
    [[20.0, 10.0, 70.0]]
    """
    longer = (bounds[:, 2:] - bounds[:, :2]).max(axis=1)
    sides = longer * (1 + framing.margin) + framing.context_m / gsd
    sides = sides.clip(max(_MIN_SIDE_PX, framing.least_m / gsd), most_px)
    return np.column_stack([(bounds[:, :2] + bounds[:, 2:]) / 2, sides])


def window_of(square: Floats) -> Window:
    """Round a square to whole pixels."""
    x, y, side = square.tolist()
    left, top = round(x - round(side) / 2), round(y - round(side) / 2)
    return Window(left, top, left + round(side), top + round(side))


def covering(squares: Floats) -> Window:
    """Return the window that holds all the squares."""
    half = squares[:, 2:] / 2 + 1
    low, high = np.floor(squares[:, :2] - half).min(axis=0), np.ceil(squares[:, :2] + half).max(axis=0)
    return Window(*map(int, (*low, *high)))


def crop(pixels: Pixels, window: Window) -> Pixels:
    """Return a window of an array, black where it reaches outside."""
    inside = window.clipped(Window(0, 0, pixels.shape[1], pixels.shape[0]))
    if inside == window:
        return pixels[window.top : window.bottom, window.left : window.right]
    padded = np.zeros(window.shape + pixels.shape[2:], dtype=pixels.dtype)
    if inside.area:
        padded[inside.within(window)] = crop(pixels, inside)
    return padded


def cut(pixels: Pixels, square: Floats, side: int) -> Pixels:
    """Return a square of an image, resampled to `side` pixels."""
    window = window_of(square)
    kernel = cv2.INTER_AREA if window.shape[0] > side else cv2.INTER_CUBIC
    return four_bands_at_a_time(partial(cv2.resize, dsize=(side, side), interpolation=kernel), crop(pixels, window))


def rings_of(shapes: Shapes) -> list[list[Floats]]:
    """Return the points of each shape's outlines and holes."""
    parts, shape_of = shapely.get_parts(shapes, return_index=True)
    rings, part_of = shapely.get_rings(parts, return_index=True)
    points = np.split(shapely.get_coordinates(rings), np.cumsum(shapely.get_num_coordinates(rings))[:-1])
    grouped: list[list[Floats]] = [[] for _ in shapes]
    for owner, ring in zip(shape_of[part_of].tolist(), points, strict=False):
        grouped[owner].append(ring)
    return grouped


def fill(canvas: Pixels, rings: list[Floats], corner: Any = 0, zoom: float = 1) -> Pixels:
    """Paint a shape white on a canvas that starts at `corner`, and return the canvas."""
    points = [(((ring - corner) * zoom - 0.5) * 2**_FRACTION_BITS).astype(np.int32) for ring in rings]
    return cv2.fillPoly(canvas, points, 255, cv2.LINE_8, _FRACTION_BITS)


def imaged(image: Image, mosaic: Mosaic) -> Mask:
    """Return where there is a picture. In 8-bit files, areas of pure black are fill that nobody tagged."""
    if mosaic.sources[0].dtype != "uint8":
        return image.valid
    black = cv2.inRange(image.pixels[..., :3], np.zeros(3), np.full(3, float(_BLACK)))
    if not cv2.countNonZero(black):
        return image.valid
    collar = cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones((_MIN_COLLAR_PX,) * 2, np.uint8))
    return image.valid & np.equal(collar, 0)


def chance_of_cloud(clouds: Classifier, image: Image, bounds: Floats, gsd: float) -> Floats:
    """Return the chance that each row of bounds is under cloud or smoke."""
    framing = clouds.card.framing
    probabilities = clouds(cut(image.pixels, square, framing.side) for square in frame(bounds, framing, gsd))
    return probabilities[:, clouds.card.classes.index("hidden")]


def visible_shares(valid: Mask, rings: list[list[Floats]], bounds: Floats, offset: Floats) -> Floats:
    """Return the share of each shape that has valid pixels, once it is moved by `offset`."""
    moved = bounds + np.tile(offset, 2)
    corners = np.hstack([np.floor(moved[:, :2]), np.ceil(moved[:, 2:])]).astype(int)
    shares = np.zeros(len(bounds))
    for i, window in enumerate(map(Window._make, corners.tolist())):
        if (under := crop(valid, window)).all():
            shares[i] = 1
        elif under.any():
            inside = fill(np.zeros(window.shape, dtype=np.uint8), rings[i], corners[i, :2] - offset) > 0
            shares[i] = (under & inside).sum() / max(1, inside.sum())
    return shares
