"""True distances on the ground, whatever the CRS and its unit."""

from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
import shapely
from affine import Affine

from overlens.arrays import Floats, Shapes
from overlens.errors import OverlensError

WGS84 = "EPSG:4326"
_EARTH = pyproj.Geod(ellps="WGS84")
_CENTRES = {f',EXTENSION["CENTER_LONG","{x}"]]': x for x in (-180, 180)}  # GDAL's way to say where longitudes wrap


@lru_cache(maxsize=64)
def parse_crs(crs: str) -> pyproj.CRS:
    """Parse a CRS, without any vertical part."""
    return pyproj.CRS(crs).to_2d()


@lru_cache(maxsize=64)
def _transformer(source: str, target: str) -> pyproj.Transformer:
    try:
        return pyproj.Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)
    except pyproj.exceptions.ProjError as error:
        raise OverlensError(
            f"One input is in {crs_name(source)} and another in {crs_name(target)}, and there is no "
            "conversion between them. Give all inputs the same CRS."
        ) from error


def keeping_together(crs: str, west: float, east: float) -> str:
    """If these longitudes run past the antimeridian, mark the WKT so that points moved into it run past too."""
    if max(-west, east) <= 180 + 1e-6 or east - west >= 180 or not crs.startswith("GEOGCS"):
        return crs
    return crs[:-1] + next(mark for mark, centre in _CENTRES.items() if centre * east > 0)


def _central_longitude(crs: str) -> int:
    return next((centre for mark, centre in _CENTRES.items() if crs.endswith(mark)), 0)


def reproject_points(points: Floats, source: str | None, target: str | None) -> Floats:
    """Move (n, 2) points to another CRS. With either CRS unknown they stay as they are."""
    if source is None or target is None or source == target:
        return points
    axes = points.T if len(points) > 1 else points.T.tolist()  # pyproj takes an array of one for a number
    moved = np.column_stack(_transformer(source, target).transform(*axes))
    if centre := _central_longitude(target):
        moved[:, 0] += 360 * np.nan_to_num((centre - moved[:, 0]) / 360, posinf=0, neginf=0).round()
    return moved


def reproject(shapes: Any, source: str | None, target: str | None) -> Any:
    """Move a geometry, or an array of them, to another CRS."""
    return shapely.transform(shapes, lambda points: reproject_points(points, source, target))


def reproject_extent(outline: Any, source: str | None, target: str | None) -> Any:
    """Move a large outline, whose straight sides curve in another CRS.

    One that crosses the antimeridian comes out in degrees twice, whole at each end of the map.
    """
    moved = reproject(shapely.segmentize(outline, outline.length / 64), source, target)
    if not source or not target or source == target or not parse_crs(target).is_geographic:
        return moved
    west, _, east, _ = moved.bounds
    if (180 < east - west <= 360 or 180 < max(-west, east) <= 360) and not _central_longitude(target):
        eastern = shapely.transform(moved, lambda points: points + (points < 0) * [360, 0])
        if np.ptp(eastern.bounds[::2]) < 90:  # anything wider was wide to begin with
            return shapely.union_all(shapely.make_valid([eastern, apply_affine(eastern, Affine.translation(-360, 0))]))
    return moved


def apply_affine(shapes: Any, transform: Affine) -> Any:
    """Apply an affine transform to a geometry or an array of them."""
    return shapely.transform(shapes, lambda points: affine_points(points, transform))


def affine_points(points: Floats, transform: Affine) -> Floats:
    """Apply an affine transform to (..., 2) points."""
    matrix = np.reshape(transform[:6], (2, 3))
    return np.asarray(points @ matrix[:, :2].T + matrix[:, 2])


def metres_per_unit(crs: str, points: Floats) -> Floats:
    """Return (n, 2): the metres of ground that one unit of x, and one of y, spans at each point.

    >>> metres_per_unit("EPSG:3857", np.array([[0, 8399738]])).round(2).tolist()  # at 60° north
    [[0.5, 0.5]]
    """
    parsed = parse_crs(crs)
    if parsed.is_engineering:
        return np.full(points.shape, parsed.axis_info[0].unit_conversion_factor)
    step = 1e-5 if parsed.is_geographic else 1.0
    start, *ends = (reproject_points(points + move, crs, WGS84) for move in ((0, 0), (step, 0), (0, step)))
    return np.column_stack([np.divide(_EARTH.inv(*start.T.tolist(), *end.T.tolist())[2], step) for end in ends])


def areas_m2(shapes: Shapes, crs: str) -> Floats:
    """Return the ground area of each building-sized polygon, in any CRS, equal-area or not."""
    parsed = parse_crs(crs)
    if parsed.is_engineering:
        return np.asarray(shapely.area(shapes) * parsed.axis_info[0].unit_conversion_factor ** 2)
    lonlat = reproject(shapes, crs, WGS84)
    latitude = np.radians(shapely.bounds(lonlat)[:, 1])
    # The area of one square radian: the product of the ellipsoid's two radii of curvature.
    scale = _EARTH.b**2 * np.cos(latitude) / (1 - _EARTH.es * np.sin(latitude) ** 2) ** 2
    wraps = np.ptp(shapely.bounds(lonlat)[:, ::2], axis=1) > 180
    lonlat[wraps] = shapely.transform(lonlat[wraps], lambda points: points + (points < 0) * [360, 0])
    return np.asarray(shapely.area(lonlat) * scale * np.radians(1) ** 2)


def crs_name(crs: str | None) -> str | None:
    """Return the CRS's code if it has one, else its name."""
    if crs is None:
        return None
    code = parse_crs(crs).to_authority(min_confidence=90)
    return ":".join(code) if code else parse_crs(crs).name
