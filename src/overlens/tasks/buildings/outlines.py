"""From a building's pixels to a clean polygon."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Mask, Shapes
from overlens.tasks.buildings.rings import as_polygons, corners_of, either_side, firsts, means_by

_TOLERANCE_PX = 1.1
_STAY = 0.05  # how firmly a vertex holds its place, which matters where its walls are nearly parallel
_MIN_COURTYARD_PX = 24


class Contours(NamedTuple):
    """A point on each pixel side of some outlines."""

    points: Floats  # x + iy
    ring_of: Ids
    polygon_of: Ids  # for each ring


def trace(masks: Iterable[Mask], origins: Ids) -> Shapes:
    """Return the exact outline of each mask's pixels, with its corner at its (left, top). None may be empty."""
    contours: list[Any] = []
    shells, owners = [], []  # for each contour its polygon, and for each polygon its mask
    for owner, mask in enumerate(masks):
        # OpenCV follows pixel centres. At twice the size, those round to the original pixels' corners.
        doubled = cv2.resize(mask.view(np.uint8), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
        found, tree = cv2.findContours(doubled, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        contours += found
        for parent in tree[0, :, 3].tolist():  # a shell's holes come straight after it
            if parent < 0:
                owners.append(owner)
            shells.append(len(owners) - 1)
    if not contours:
        return np.empty(0, dtype=object)
    ring_of = np.repeat(np.arange(len(contours)), list(map(len, contours)))
    polygon_of, owner_of = np.array(shells), np.array(owners)
    x, y = ((np.concatenate(contours)[:, 0] + 1) // 2 + origins[owner_of[polygon_of[ring_of]]]).T
    polygons = as_polygons(x + 1j * y, ring_of, polygon_of)
    outlines = polygons[firsts(owner_of)]
    for owner in np.flatnonzero(np.bincount(owner_of) > 1).tolist():
        outlines[owner] = shapely.multipolygons(polygons[owner_of == owner])
    # A ring touches itself where two pixels meet at a corner.
    broken = ~shapely.is_valid(outlines)
    outlines[broken] = shapely.make_valid(outlines[broken], method="structure", keep_collapsed=False)
    return np.asarray(outlines)


def smooth(staircases: Shapes) -> Shapes:
    """Replace outlines along pixel sides by valid polygons with few vertices. Courtyards stay, pinholes go."""
    if not len(staircases):
        return staircases
    points, ring_of, polygon_of = contours = side_middles(staircases)
    vertices = choose_vertices(contours)
    polygons = as_polygons(_fit_corners(contours, vertices), ring_of[vertices], polygon_of)
    if (broken := ~shapely.is_valid(polygons)).any():  # where walls are a pixel apart, fitted ones can cross
        exact = as_polygons(points, ring_of, polygon_of)[broken]
        cautious = shapely.simplify(exact, _TOLERANCE_PX, preserve_topology=True)
        polygons[broken] = largest_parts(shapely.make_valid(cautious, method="structure"))
    return np.asarray(polygons)


def side_middles(staircases: Shapes) -> Contours:
    """Return the middle of each pixel side, leaving out pinholes. They follow a slanted wall closely.

    Each ring starts at the point furthest from its centre, which is a corner of the building.
    """
    # Normalising gives a shape one order of points, whichever blocks it was joined from.
    rings, polygon_of = shapely.get_rings(shapely.normalize(largest_parts(staircases)), return_index=True)
    kept = np.diff(polygon_of, prepend=-1) > 0
    kept[~kept] = shapely.area(shapely.polygons(rings[~kept])) >= _MIN_COURTYARD_PX

    corners, ring_of = corners_of(rings[kept])
    sides = corners[either_side(ring_of)[1]] - corners
    counts = np.abs(sides).round().astype(int)
    side_of = np.repeat(np.arange(len(sides)), counts)
    steps = np.arange(len(side_of)) - (counts.cumsum() - counts)[side_of] + 0.5
    points, ring_of = corners[side_of] + steps * np.sign(sides.view(float)).view(complex)[side_of], ring_of[side_of]

    starts, lengths = firsts(ring_of), np.bincount(ring_of)
    distance = np.abs(points - means_by(ring_of, points)[ring_of])
    furthest = np.flatnonzero(distance == np.maximum.reduceat(distance, starts)[ring_of])
    turn = furthest[np.searchsorted(furthest, starts)] - starts
    along = np.arange(len(points)) - starts[ring_of]
    return Contours(points[starts[ring_of] + (along + turn[ring_of]) % lengths[ring_of]], ring_of, polygon_of[kept])


def choose_vertices(contours: Contours) -> Ids:
    """Return the positions of the points that Douglas-Peucker keeps: at least three a ring, its first among them."""
    points, ring_of, _ = contours
    starts = firsts(ring_of)
    closed = np.insert(np.arange(len(points)), np.append(starts[1:], len(points)), starts)
    # Each point carries its position as a height, which the simplification leaves alone.
    lines = shapely.linestrings(points.real[closed], points.imag[closed], closed, indices=ring_of[closed])
    simple = shapely.simplify(lines, _TOLERANCE_PX, preserve_topology=False)
    simple = np.where(shapely.get_num_coordinates(simple) > 3, simple, lines)
    kept = np.append(shapely.get_coordinates(simple, include_z=True)[:, 2].astype(int), starts)
    return np.flatnonzero(np.bincount(kept))


def fit_lines(contours: Contours, vertices: Ids) -> tuple[Floats, Floats]:
    """Fit a line from each vertex to the next. Return its middle, and its variance, which has twice its angle."""
    corners, counts = contours.points[vertices], np.diff(vertices, append=len(contours.points))
    offsets = contours.points - np.repeat(corners, counts)
    last = corners[either_side(contours.ring_of[vertices])[1]] - corners
    centres, squares = ((np.add.reduceat(offsets**n, vertices) + last**n) / (counts + 1) for n in (1, 2))
    return corners + centres, squares - centres**2


def _fit_corners(contours: Contours, vertices: Ids) -> Floats:
    """Move each vertex to where its two fitted lines meet.

    Simplifying alone joins points of the outline, which cuts corners and shrinks every building.
    """
    corners = contours.points[vertices]
    middles, variances = fit_lines(contours, vertices)
    normals = 1j * np.exp(0.5j * np.angle(variances))

    matrices, pulls = _STAY * np.eye(2), np.zeros((len(corners), 2))
    for wall in (either_side(contours.ring_of[vertices])[0], slice(None)):
        normal = np.column_stack([normals[wall].real, normals[wall].imag])
        distance = ((middles[wall] - corners) * normals[wall].conj()).real
        matrices = matrices + normal[:, :, None] * normal[:, None, :]
        pulls += normal * distance[:, None]
    across, down = np.linalg.solve(matrices, pulls[..., None])[..., 0].T
    return np.asarray((corners + across + 1j * down).round(2))


def largest_parts(shapes: Shapes) -> Shapes:
    """Reduce each shape to its largest polygon."""
    shapes = shapes.copy()
    for i in np.flatnonzero(shapely.get_type_id(shapes) != shapely.GeometryType.POLYGON):
        shapes[i] = max(shapely.get_parts(shapes[i]), key=shapely.area, default=shapely.Polygon())
    return shapes
