"""Simple solids. A mesh is (faces, corners, 3): x right, y down and z up, with convex faces of either winding."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from overlens.arrays import Floats

SQUARE = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def heading(angle: float) -> Floats:
    return np.array([np.cos(angle), np.sin(angle)])


def rotation(angle: float) -> Floats:
    """Return the matrix that turns x towards y."""
    cos, sin = heading(angle)
    return np.array([[cos, -sin], [sin, cos]])


def skin(rings: Floats) -> Floats:
    """Join cross-sections, (..., rings, points, 3), with quadrilaterals."""
    turned = np.roll(rings, 1, axis=-2)
    corners = [rings[..., :-1, :, :], turned[..., :-1, :, :], turned[..., 1:, :, :], rings[..., 1:, :, :]]
    return np.stack(corners, axis=-2).reshape(-1, 4, 3)


def lathe(heights: Floats | Sequence[float], radii: Floats | Sequence[float], sides: int = 10) -> Floats:
    """Return a round, upright solid with the given radius at each height."""
    angles = np.arange(sides) * 2 * np.pi / sides
    x, y = np.outer(radii, np.cos(angles)), np.outer(radii, np.sin(angles))
    return skin(np.dstack([x, y, np.outer(heights, np.ones(sides))]))


def box(length: float, width: float, height: float) -> Floats:
    """Return the walls and the top of a box that stands on the origin, with its length along x."""
    rings = np.array([np.column_stack([SQUARE * (length, width), np.full(4, z)]) for z in (0, height)])
    return np.concatenate([skin(rings), rings[1:]])


def struts(starts: ArrayLike, ends: ArrayLike, width: float) -> Floats:
    """Return thin bars between pairs of points, each a pair of crossed strips so that it shows from any side."""
    first, last = np.reshape(starts, (-1, 3)), np.reshape(ends, (-1, 3))
    across = np.cross(last - first, (0.48, 0.6, 0.64))  # any direction that no bar follows
    sides = [
        side * width / 2 / np.linalg.norm(side, axis=1)[:, None] for side in (across, np.cross(last - first, across))
    ]
    return np.concatenate([np.stack([first - side, first + side, last + side, last - side], 1) for side in sides])


def lattice(height: float, foot: float, top: float, bar: float) -> Floats:
    """Return a four-legged, braced tower that narrows from a width of `foot` to one of `top`."""
    levels = np.linspace(0, 1, 6)
    rings = np.array([np.column_stack([SQUARE * (foot + (top - foot) * z), np.full(4, z * height)]) for z in levels])
    return np.concatenate([struts(rings[0], rings[-1], bar), struts(rings[:-1], np.roll(rings[1:], 1, 1), bar / 2)])


def placed(mesh: Floats, at: Floats, yaw: float = 0, scale: float = 1) -> Floats:
    """Scale a mesh, turn it about the vertical, and stand it at (x, y).

    >>> placed(np.array([[[1.0, 0, 3]]]), np.array([10, 20]), np.pi / 2, 2).round().tolist()
    [[[10.0, 22.0, 6.0]]]
    """
    cos, sin = heading(yaw)
    return np.asarray(mesh @ (scale * np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])) + np.append(at, 0))
