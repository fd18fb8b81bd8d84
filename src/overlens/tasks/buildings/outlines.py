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
    # Normalising gives a shape one order of points, whichever blocks it was joined from.
    rings, polygon_of = shapely.get_rings(shapely.normalize(largest_parts(staircases)), return_index=True)
    is_shell = np.diff(polygon_of, prepend=-1) > 0
    kept = is_shell | (shapely.area(shapely.polygons(rings)) >= _MIN_COURTYARD_PX)

    def as_polygons(points: Floats, ring_of: Ids) -> Shapes:
        closed = shapely.linearrings(points.real, points.imag, indices=ring_of)
        return np.asarray(shapely.polygons(closed, indices=polygon_of[kept]))

    points, ring_of = _side_middles(rings[kept])
    vertices = _choose_vertices(points, ring_of)
    polygons = as_polygons(_fit_walls(points, ring_of, vertices), ring_of[vertices])
    if (broken := ~shapely.is_valid(polygons)).any():  # where walls are a pixel apart, fitted ones can cross
        cautious = shapely.simplify(as_polygons(points, ring_of)[broken], _TOLERANCE_PX, preserve_topology=True)
        polygons[broken] = largest_parts(shapely.make_valid(cautious, method="structure"))
    return polygons


def _side_middles(rings: Shapes) -> tuple[Floats, Ids]:
    """Return the middle of each pixel side, as x + iy, and its ring. They follow a slanted wall closely.

    Each ring starts at the point furthest from its centre, which is a corner of the building.
    """
    corners, ring_of = shapely.get_coordinates(shapely.segmentize(rings, 1), return_index=True)
    same_ring = ring_of[1:] == ring_of[:-1]
    x, y = (corners[1:] + corners[:-1]).round()[same_ring].T / 2
    points, ring_of = x + 1j * y, ring_of[1:][same_ring]

    starts, lengths = _firsts(ring_of), np.bincount(ring_of)
    distance = np.abs(points - _means(points, ring_of)[ring_of])
    furthest = np.flatnonzero(distance == np.maximum.reduceat(distance, starts)[ring_of])
    turn = furthest[np.searchsorted(furthest, starts)] - starts
    along = np.arange(len(points)) - starts[ring_of]
    return points[starts[ring_of] + (along + turn[ring_of]) % lengths[ring_of]], ring_of


def _choose_vertices(points: Floats, ring_of: Ids) -> Ids:
    """Return the positions of the points that Douglas-Peucker keeps: at least three a ring, its first among them."""
    # Each point carries its position as a height, which the simplification leaves alone.
    rings = shapely.linearrings(points.real, points.imag, np.arange(len(points)), indices=ring_of)
    closed, line_of = shapely.get_coordinates(rings, include_z=True, return_index=True)
    lines = shapely.linestrings(closed, indices=line_of)
    simple = shapely.simplify(lines, _TOLERANCE_PX, preserve_topology=False)
    simple = np.where(shapely.get_num_coordinates(simple) > 3, simple, lines)
    return np.union1d(shapely.get_coordinates(simple, include_z=True)[:, 2].astype(int), _firsts(ring_of))


def _fit_walls(points: Floats, ring_of: Ids, vertices: Ids) -> Floats:
    """Fit a line to the points between each two vertices, and move each vertex to where its two lines meet.

    Simplifying alone joins points of the outline, which cuts corners and shrinks every building.
    """
    own, firsts = np.arange(len(vertices)), _firsts(ring_of[vertices])
    following = own + 1
    following[np.append(firsts[1:], len(own)) - 1] = firsts
    previous = np.argsort(following)

    # Wall i runs from vertex i to the following one, and both count among its points.
    corners = points[vertices]
    wall_of = np.concatenate([np.repeat(own, np.diff(vertices, append=len(points))), own])
    offsets = np.concatenate([points, corners[following]]) - corners[wall_of]
    centres = _means(offsets, wall_of)
    normals = 1j * np.exp(0.5j * np.angle(_means(offsets**2, wall_of) - centres**2))

    matrices, pulls = _STAY * np.eye(2), np.zeros((len(own), 2))
    for wall in (previous, own):
        normal = np.column_stack([normals[wall].real, normals[wall].imag])
        distance = ((corners[wall] + centres[wall] - corners) * normals[wall].conj()).real
        matrices = matrices + normal[:, :, None] * normal[:, None, :]
        pulls += normal * distance[:, None]
    across, down = np.linalg.solve(matrices, pulls[..., None])[..., 0].T
    return np.asarray((corners + across + 1j * down).round(2))


def _firsts(group_of: Ids) -> Ids:
    return np.flatnonzero(np.diff(group_of, prepend=-1))


def _means(values: Floats, group_of: Ids) -> Floats:
    return np.asarray(
        (np.bincount(group_of, values.real) + 1j * np.bincount(group_of, values.imag)) / np.bincount(group_of)
    )


def largest_parts(shapes: Shapes) -> Shapes:
    """Reduce each shape to its largest polygon."""
    shapes = shapes.copy()
    for i in np.flatnonzero(shapely.get_type_id(shapes) != shapely.GeometryType.POLYGON):
        shapes[i] = max(shapely.get_parts(shapes[i]), key=shapely.area)
    return shapes
