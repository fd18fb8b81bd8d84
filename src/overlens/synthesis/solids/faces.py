"""Cut the faces of a 3D model into triangles."""

from collections.abc import Sequence

import numpy as np
import shapely

from overlens.arrays import Floats, Ids

_MOST_CONCAVE_CORNERS = 1000  # the time to cut up such a face grows faster than their number


def triangulate(points: Floats, faces: Sequence[Sequence[int]]) -> tuple[Floats, Ids]:
    """Return a mesh whose faces each repeat their last corner, and the given face that each is a part of."""
    triangles = [[(face[0], face[i], face[i + 1]) for i in range(1, len(face) - 1)] for face in faces]
    mesh, owners = _mesh(points, triangles)
    # A fan covers its face exactly unless some of its triangles are flipped.
    with np.errstate(invalid="ignore", over="ignore"):
        normals, whole = np.cross(mesh[:, 1] - mesh[:, 0], mesh[:, 2] - mesh[:, 0]), np.zeros((len(faces), 3))
        np.add.at(whole, owners, normals)
        flipped = (normals * whole[owners]).sum(axis=1) < -1e-6 * np.square(whole[owners]).sum(axis=1)
    for i in np.unique(owners[flipped]).tolist():
        flat = np.delete(points[list(faces[i])], np.abs(whole[i]).argmax(), axis=1)
        if len(flat) <= _MOST_CONCAVE_CORNERS and (outline := shapely.Polygon(flat)).is_valid:
            numbers = dict(zip(map(tuple, flat), faces[i], strict=True))
            rings = shapely.get_coordinates(shapely.constrained_delaunay_triangles(outline)).reshape(-1, 4, 2)
            triangles[i] = [(numbers[tuple(a)], numbers[tuple(b)], numbers[tuple(c)]) for a, b, c, _ in rings]
    return _mesh(points, triangles) if flipped.any() else (mesh, owners)


def _mesh(points: Floats, triangles: Sequence[Sequence[tuple[int, int, int]]]) -> tuple[Floats, Ids]:
    corners = np.array([each for face in triangles for each in face], dtype=int).reshape(-1, 3)
    return points[corners[:, [0, 1, 2, 2]]], np.repeat(np.arange(len(triangles)), np.fromiter(map(len, triangles), int))
