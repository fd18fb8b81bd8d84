"""Cut real objects out of their imagery as they are asked for."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
import shapely
from affine import Affine

from overlens.arrays import Floats, Mask, Pixels
from overlens.boxes import corners_of
from overlens.imagery.grid import Window
from overlens.imagery.ground import apply_affine
from overlens.synthesis.composing.census import Specimen
from overlens.synthesis.composing.parts import covered
from overlens.synthesis.composing.reading import Readers
from overlens.synthesis.cutouts.layers import separate, shadow_direction

_KEPT = 400
_LONGEST_PX = 256  # a longer object is reduced to this
_REACH, _REACH_PX = 1.8, (12, 130)  # how far beyond its box an object's shadow is looked for, in its lengths
_LEAST_VALID = 0.995
_AT_EDGE_PX = 1
_OUTLINED = 0.95  # a shape that fills more of its box is only a box


@dataclass(frozen=True, eq=False)
class Cutout:
    """Shapes are in its pixels, about the centre of the object's box."""

    patch: Pixels  # the picture, and in a fourth band the ground that holds the object and its shadow
    matte: Pixels  # the object alone: RGB that is multiplied by the fourth band, its alpha
    shadow: Pixels
    centre: Floats
    gsd: float
    outline: Any
    box: Any
    footprint: Any
    shaped: bool  # whether the outline is the object's, and not just its box
    whole: bool  # whether all of its shadow is on the imagery
    sun: Floats  # see `shadow_direction`


class Cutter:
    def __init__(self, readers: Readers) -> None:
        self._readers = readers
        self.cut = lru_cache(_KEPT)(self._cut)

    def _cut(self, specimen: Specimen) -> Cutout | None:
        """Return None for an object that the edge of its imagery cuts."""
        source, number = specimen
        shape, length = source.shapes.geometries[number], float(source.boxes[number, 2:4].max())
        factor = min(1, _LONGEST_PX / length)
        reach = int(np.clip(_REACH * length * factor, *_REACH_PX) / factor)
        window = Window(*map(round, shape.bounds)).grown(reach).clipped(source.grid.window.grown(2))
        if not window.area or (image := self._readers.read(source.scene.mosaic, source.grid, window)) is None:
            return None
        size = [max(1, round(side * factor)) for side in window.shape[::-1]]
        pixels = cv2.resize(image.pixels, size, interpolation=cv2.INTER_AREA)
        valid = cv2.resize(image.valid.view(np.uint8), size, interpolation=cv2.INTER_NEAREST) > 0
        move = Affine.scale(factor) @ Affine.translation(-window.left, -window.top)
        length, centre = length * factor, np.array(move @ source.boxes[number, :2])

        def burnt(shapes: Any) -> Mask:
            return covered(list(apply_affine(np.array(shapes, dtype=object), move)), valid.shape)

        inside = burnt([shape])
        if not inside.any() or valid[burnt([shape.buffer(_AT_EDGE_PX / factor)])].mean() < _LEAST_VALID:
            return None
        others = [source.shapes.geometries[i] for i in source.shapes.query(window.box) if i != number]
        clear = valid & (inside | ~burnt(others))
        box = apply_affine(shapely.Polygon(corners_of(source.boxes[[number]])[0]), move)
        exact = not source.dotted and shape.area * factor**2 < _OUTLINED * box.area
        layers = separate(pixels, inside, clear, length, exact=exact, loose=source.dotted)

        # Whatever runs off the known ground fades out before its edge.
        edge = cv2.distanceTransform(np.pad(valid, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
        fade = np.maximum((edge / (2 + length / 8)).clip(0, 1), inside)
        shadow = layers.shadow * fade
        matte = np.dstack([layers.paint, 255 * layers.alpha]) * fade[..., None]
        turns_as_given = exact or source.turned or source.dotted
        outline = apply_affine(shape, move).convex_hull if turns_as_given or layers.body is None else _hull(layers.body)
        footprint = _hull(inside | (shadow > 0.3))
        margin = shapely.buffer(footprint, 3 + length / 10)
        patch = covered([margin], valid.shape) & clear

        left, top, width, height = cv2.boundingRect((patch | (matte[..., 3] > 1) | (shadow > 0.02)).view(np.uint8))
        kept = np.s_[top : top + height, left : left + width]
        outline, box, footprint = apply_affine(np.array([outline, box, footprint]), Affine.translation(*-centre))
        return Cutout(
            patch=np.dstack([pixels[kept], patch[kept] * np.uint8(255)]),
            matte=matte[kept].round().astype(np.uint8),
            shadow=(255 * shadow[kept]).round().astype(np.uint8),
            centre=centre - (left, top),
            gsd=source.grid.gsd / factor,
            outline=outline,
            box=box,
            footprint=footprint,
            shaped=turns_as_given or layers.body is not None,
            whole=not (layers.shadow[edge < 3] > 0.6).any(),
            sun=shadow_direction(shadow.astype(np.float32), centre, length),
        )


def _hull(mask: Mask) -> Any:
    """Return the convex hull of whole pixels."""
    centres = cv2.convexHull(cv2.findNonZero(mask.view(np.uint8))).reshape(-1, 1, 2)
    return shapely.multipoints((centres + np.array([(0, 0), (1, 0), (1, 1), (0, 1)])).reshape(-1, 2)).convex_hull
