"""From a building's pixels to a clean polygon."""

from typing import Any

import cv2
import numpy as np
import shapely

from overlens.arrays import Mask, Shapes

_TOLERANCE_PX = 0.8
_MIN_COURTYARD_PX = 24


def trace(mask: Mask, left: int, top: int) -> Any:
    """Return the exact outline of the mask's pixels, with its corner at (`left`, `top`)."""
    # OpenCV follows pixel centres. At twice the size, those round to the original pixels' corners.
    doubled = cv2.resize(mask.view(np.uint8), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    contours, tree = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    rings = [(contour[:, 0] + 1) // 2 + (left, top) for contour in contours]
    if len(rings) == 1:
        outline = shapely.polygons(rings[0])
    else:
        parents = tree[0, :, 3]
        shells = np.flatnonzero(parents < 0)
        outline = shapely.MultiPolygon(
            [(rings[i], [rings[j] for j in np.flatnonzero(parents == i)]) for i in shells]
        )
    # A ring touches itself where two pixels meet at a corner.
    return (
        outline if outline.is_valid else shapely.make_valid(outline, method="structure", keep_collapsed=False)
    )


def smooth(staircases: Shapes) -> Shapes:
    """Replace outlines along pixel sides by valid polygons with few vertices. Courtyards stay, pinholes go."""
    if not len(staircases):
        return staircases
    # One starting vertex for a shape, whichever blocks it was joined from.
    polygons = shapely.segmentize(shapely.normalize(largest_parts(staircases)), 1)
    rings, polygon_of = shapely.get_rings(polygons, return_index=True)
    is_shell = np.diff(polygon_of, prepend=-1) > 0
    kept = is_shell | (shapely.area(shapely.polygons(rings)) >= _MIN_COURTYARD_PX)

    # The middles of the pixels' sides follow a slanted wall far more closely than their corners do.
    corners, ring_of = shapely.get_coordinates(rings[kept], return_index=True)
    same_ring = ring_of[1:] == ring_of[:-1]
    middles = (corners[1:] + corners[:-1]).round()[same_ring] / 2
    rings = shapely.linearrings(middles, indices=ring_of[1:][same_ring])
    polygons = shapely.simplify(shapely.polygons(rings, indices=polygon_of[kept]), _TOLERANCE_PX)

    broken = ~shapely.is_valid(polygons)
    polygons[broken] = largest_parts(shapely.make_valid(polygons[broken], method="structure"))
    return np.asarray(polygons)


def largest_parts(shapes: Shapes) -> Shapes:
    """Reduce each shape to its largest polygon."""
    shapes = shapes.copy()
    for i in np.flatnonzero(shapely.get_type_id(shapes) != shapely.GeometryType.POLYGON):
        shapes[i] = max(shapely.get_parts(shapes[i]), key=shapely.area)
    return shapes
