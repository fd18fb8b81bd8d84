"""Arithmetic on many closed rings at once. Points are x + iy, and `ring_of` numbers their rings in order."""

from typing import Any

import numpy as np
import shapely

from overlens.arrays import Floats, Ids, Shapes


def firsts(group_of: Ids) -> Ids:
    begins = np.ones(len(group_of), dtype=bool)
    begins[1:] = group_of[1:] != group_of[:-1]
    return begins.nonzero()[0]


def either_side(ring_of: Ids) -> tuple[Ids, Ids]:
    """Return the position before each one on its ring, and the one after.

    >>> [side.tolist() for side in either_side(np.array([0, 0, 0, 1, 1]))]
    [[2, 0, 1, 4, 3], [1, 2, 0, 4, 3]]
    """
    previous, following = np.arange(-1, len(ring_of) - 1), np.arange(1, len(ring_of) + 1)
    starts = firsts(ring_of)
    ends = np.append(starts[1:], len(ring_of)) - 1
    previous[starts], following[ends] = ends, starts
    return previous, following


def means_by(group_of: Ids, values: Floats) -> Floats:
    """Average values in groups that are numbered in order, with none empty."""
    starts = firsts(group_of)
    return np.asarray(np.add.reduceat(values, starts) / np.diff(starts, append=len(values)))


def cross(first: Floats, second: Floats) -> Floats:
    return np.asarray(first.real * second.imag - first.imag * second.real)


def dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(first.real * second.real + first.imag * second.imag)


def meeting(point: Floats, way: Floats, other_point: Floats, other_way: Floats) -> Floats:
    """Return where two lines cross, each given by a point and a direction."""
    return np.asarray(point + way * (cross(other_point - point, other_way) / cross(way, other_way)))


def corners_of(rings: Shapes) -> tuple[Floats, Ids]:
    """Return the rings' points, without the last of each, which repeats the first."""
    coordinates, ring_of = shapely.get_coordinates(rings, return_index=True)
    kept = np.flatnonzero(ring_of[1:] == ring_of[:-1])
    return coordinates.view(complex)[kept, 0], ring_of[kept]


def as_polygons(points: Floats, ring_of: Ids, polygon_of: Ids) -> Any:
    """Build polygons, each from its shell and then its holes."""
    return shapely.polygons(shapely.linearrings(points.real, points.imag, indices=ring_of), indices=polygon_of)
