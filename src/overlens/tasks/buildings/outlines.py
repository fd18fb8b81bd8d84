"""From a building's pixels to a clean polygon."""

from typing import Any

import cv2
import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Mask, Shapes

_TOLERANCE_PX = 1.1
_STAY = 0.05  # how firmly a vertex holds its place, which matters where its walls are nearly parallel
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
        outline = shapely.MultiPolygon([(rings[i], [rings[j] for j in np.flatnonzero(parents == i)]) for i in shells])
    # A ring touches itself where two pixels meet at a corner.
    return outline if outline.is_valid else shapely.make_valid(outline, method="structure", keep_collapsed=False)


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
    ring_of = ring_of[1:][same_ring]
    # Each point carries its number as a height, which tells which ones the simplification keeps.
    numbered = shapely.linearrings(np.column_stack([middles, np.arange(len(middles))]), indices=ring_of)
    simple = shapely.simplify(shapely.polygons(numbered, indices=polygon_of[kept]), _TOLERANCE_PX)
    vertices = np.unique(shapely.get_coordinates(simple, include_z=True)[:, 2]).astype(int)

    fitted = shapely.linearrings(_fit_walls(middles, ring_of, vertices), indices=ring_of[vertices])
    polygons = shapely.polygons(fitted, indices=polygon_of[kept])
    broken = ~shapely.is_valid(polygons)
    polygons[broken] = largest_parts(shapely.make_valid(shapely.force_2d(simple[broken]), method="structure"))
    return np.asarray(polygons)


def _fit_walls(points: Floats, ring_of: Ids, vertices: Ids) -> Floats:
    """Fit a line to the points between each two vertices, and move each vertex to where its two lines meet.

    Simplifying alone joins points of the outline, which cuts corners and shrinks every building.
    """
    first = np.searchsorted(ring_of[vertices], ring_of[vertices], "left")
    last = np.searchsorted(ring_of[vertices], ring_of[vertices], "right") - 1
    own = np.arange(len(vertices))
    previous, following = np.where(own == first, last, own - 1), np.where(own == last, first, own + 1)
    # Points ahead of a ring's first vertex belong to its last wall.
    wall_of = np.searchsorted(vertices, np.arange(len(points)), "right") - 1
    ring_first = np.searchsorted(ring_of[vertices], ring_of)
    wall_of = np.where(wall_of < ring_first, last[ring_first], wall_of)

    # As complex numbers, a wall's points from its first vertex. Its last vertex counts too.
    z = points @ (1, 1j)
    offsets, walls = np.concatenate([z, z[vertices][following]]), np.concatenate([wall_of, own])
    offsets -= z[vertices][walls]

    def mean(values: Floats) -> Floats:
        return np.asarray((np.bincount(walls, values.real) + 1j * np.bincount(walls, values.imag)) / np.bincount(walls))

    centres = mean(offsets)
    normals = 1j * np.exp(0.5j * np.angle(mean(offsets**2) - centres**2))
    centres += z[vertices]

    matrices, pulls = _STAY * np.eye(2), np.zeros((len(vertices), 2))
    for wall in (previous, own):
        normal = np.column_stack([normals[wall].real, normals[wall].imag])
        matrices = matrices + normal[:, :, None] * normal[:, None, :]
        pulls += normal * ((centres[wall] - z[vertices]) * normals[wall].conj()).real[:, None]
    moves = np.linalg.solve(matrices, pulls[..., None])[..., 0]
    return np.asarray((points[vertices] + moves).round(2))


def largest_parts(shapes: Shapes) -> Shapes:
    """Reduce each shape to its largest polygon."""
    shapes = shapes.copy()
    for i in np.flatnonzero(shapely.get_type_id(shapes) != shapely.GeometryType.POLYGON):
        shapes[i] = max(shapely.get_parts(shapes[i]), key=shapely.area)
    return shapes
