"""Keep what lies across the antimeridian in one piece."""

import numpy as np

from overlens.arrays import Floats
from overlens.imagery.ground import parse_crs


def straddle(points: Floats, crs: str | None) -> bool:
    """Whether (n, 2) points are in degrees, and lie close together on both sides of the antimeridian.

    >>> straddle(np.array([[179.9, 0], [-179.9, 0]]), "EPSG:4326"), straddle(np.array([[1, 0], [-1, 0]]), "EPSG:4326")
    (True, False)
    """
    longitudes = points[np.isfinite(points[:, 0]), 0]
    if not crs or not len(longitudes) or not parse_crs(crs).is_geographic:
        return False
    return bool(np.ptp(longitudes % 360) < 90 < np.ptp(longitudes))


def eastern(points: Floats) -> Floats:
    """Let the longitudes run on past 180."""
    return np.column_stack([points[:, 0] % 360, points[:, 1]])


def in_one_piece(points: Floats, crs: str | None) -> Floats:
    return eastern(points) if straddle(points, crs) else points
