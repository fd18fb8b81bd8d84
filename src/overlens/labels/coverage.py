"""Tell labelled ground from ground that nobody has looked at. The second is not background."""

import math
from typing import Any

import numpy as np
import shapely
from affine import Affine

from overlens.arrays import Shapes
from overlens.imagery.ground import apply_affine
from overlens.imagery.mosaic import Mosaic

NEIGHBOURHOODS = "the neighbourhoods of the labels (--complete takes whole images, --aoi an area you draw)"

_GAP_M = 120  # gaps between labelled buildings up to this wide count as looked at
_RIM_M = 8
_GAP_OBJECTS = 12  # the same two for objects, in multiples of their size
_RIM_OBJECTS = 1
_FEW_OBJECTS = 100
_WHOLE_SCENE_SHARE = 0.8
_CHIP_PX = 1024
_LABELLED_CHIP_SHARE = 0.6
_MIN_LABELLED_CHIPS = 5  # one small patch of labels can touch four


def is_labelled_chip_set(mosaics: list[Mosaic], buildings: list[Shapes], file_for_each: bool) -> bool:
    """Whether these are small images that each have a label file, or mostly hold labels. Those are labelled whole."""
    sources = [source for mosaic in mosaics for source in mosaic.sources]
    if any(max(source.width, source.height) > _CHIP_PX for source in sources):
        return False
    if file_for_each:
        return True
    labelled = sum(
        len(np.unique(mosaic.index.query(shapes, "intersects")[1]))
        for mosaic, shapes in zip(mosaics, buildings, strict=True)
    )
    return labelled >= max(_MIN_LABELLED_CHIPS, _LABELLED_CHIP_SHARE * len(sources))


def labelled_neighbourhoods(mosaic: Mosaic, buildings: Shapes) -> Any:
    """Return the ground between and just around the labels; None if that is nearly the whole mosaic."""
    if not len(buildings):
        return shapely.Polygon()
    # With no scale to go by, take the typical building for 10 m across.
    unit = mosaic.unit_metres or (10 / math.sqrt(np.median(shapely.area(buildings))),) * 2
    return _neighbourhoods(mosaic, buildings, Affine.scale(*unit), _GAP_M, _RIM_M)


def object_neighbourhoods(mosaic: Mosaic, boxes: Shapes) -> Any:
    """The same for objects of any size, from cars to turbines."""
    to_metres = Affine.scale(*(mosaic.unit_metres or (1, 1)))
    if not len(areas := shapely.area(boxes)) or not areas.any():
        return shapely.Polygon()
    size = math.sqrt(np.median(areas[areas > 0]) * to_metres.determinant)
    region = _neighbourhoods(mosaic, boxes, to_metres, _GAP_OBJECTS * size, _RIM_OBJECTS * size)
    # A few labels can be spread all over a scene and still be only some of its objects.
    return shapely.union_all(mosaic.outlines) if region is None and len(boxes) < _FEW_OBJECTS else region


def _neighbourhoods(mosaic: Mosaic, labels: Shapes, to_metres: Affine, gap: float, rim: float) -> Any:
    hulls = shapely.convex_hull(apply_affine(labels, to_metres))
    grown = shapely.union_all(shapely.buffer(hulls, gap / 2, quad_segs=3))
    region = apply_affine(grown.buffer(rim - gap / 2, quad_segs=3), ~to_metres)
    imaged = shapely.union_all(mosaic.outlines)
    return None if (region & imaged).area >= _WHOLE_SCENE_SHARE * imaged.area else region
