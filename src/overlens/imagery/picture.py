"""Pictures of a scene with outlines drawn on it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from affine import Affine

from overlens.arrays import Pixels, Shapes
from overlens.imagery.grid import Grid
from overlens.imagery.ground import apply_affine
from overlens.imagery.mosaic import Mosaic
from overlens.imagery.reader import Reader

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
YELLOW, SKY_BLUE, VERMILION = (240, 228, 66), (86, 180, 233), (213, 94, 0)
_FRACTION_BITS = 4
_LEGEND_PX = 30


class Outlines(NamedTuple):
    label: str
    colour: tuple[int, int, int]
    shapes: Shapes


def draw_scene(mosaic: Mosaic, grid: Grid, layers: Sequence[Outlines], caption: str, longest: int) -> Pixels:
    """Return an RGB picture at most `longest` pixels a side, above a line with the caption and a legend."""
    shrink = max(0.5, max(grid.size) / longest)
    view = Grid(
        grid.transform @ Affine.scale(shrink),
        (grid.size[0] / shrink, grid.size[1] / shrink),
        grid.gsd * shrink,
    )
    with Reader(mosaic, view) as reader:
        image = reader.read(view.window)
    rows, cols = view.window.shape
    picture = np.zeros((rows + _LEGEND_PX, max(cols, 720), 3), dtype=np.uint8)
    if image is not None:
        picture[:rows, :cols] = image.pixels

    for layer in layers:
        rings = shapely.get_rings(shapely.get_parts(apply_affine(layer.shapes, ~view.transform)))
        lines = [((shapely.get_coordinates(ring) - 0.5) * 2**_FRACTION_BITS).astype(np.int32) for ring in rings]
        thickness = math.ceil(min(2, 0.75 / shrink))
        cv2.polylines(picture, lines, True, layer.colour, thickness, cv2.LINE_AA, _FRACTION_BITS)

    picture[rows:] = 0
    left = 8
    for text, colour in [(caption, (255, 255, 255)), *((f"{len(s)} {label}", c) for label, c, s in layers)]:
        cv2.putText(picture, text, (left, rows + 20), cv2.FONT_HERSHEY_SIMPLEX, 0.55, colour, 1, cv2.LINE_AA)
        left += cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.55, 1)[0][0] + 24
    return picture


def encode_picture(picture: Pixels, suffix: str) -> bytes:
    return bytes(cv2.imencode(suffix, cv2.cvtColor(picture, cv2.COLOR_RGB2BGR))[1].tobytes())
